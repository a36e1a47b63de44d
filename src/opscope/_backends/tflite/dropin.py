"""The runtimes' Interpreter, recorded."""

import functools
import os
import time
from typing import Any

import numpy as np

from opscope import _native
from opscope._backends.subclassing import Recorded, overriding
from opscope._backends.tflite.attachment import Attachment
from opscope._backends.tflite.tensor_names import by_name
from opscope._capture.settings import Recording, resolve

# These are the same in every runtime. They are not read from the signature, because another
# library's wrapper can hide the signature.
_FIRST_PARAMETERS = (
    "model_path",
    "model_content",
    "experimental_delegates",
    "num_threads",
    "experimental_op_resolver_type",
)


def _input_shapes(interpreter: Any) -> dict[str, Any]:
    """Return an array with the shape of each input, by name.

    The arrays have a zero-size dtype, so they hold no data. The recorder reads their shapes as fast
    as it reads the shapes of real inputs.
    """
    inputs = by_name(interpreter, interpreter._interpreter.InputIndices(), "input")
    return {
        name: np.empty(interpreter._get_tensor_details(tensor, 0)["shape"], "V0")
        for name, tensor in inputs.items()
    }


@functools.cache
def recorded_class(module: Any) -> Any:
    """Return the drop-in subclass of `module.Interpreter`. Each runtime has its own base class."""
    stock = module.Interpreter

    class SignatureRunner(module.SignatureRunner):  # type: ignore[misc]
        _interpreter: "Interpreter"

        @overriding(module.SignatureRunner.__call__)
        def __call__(self, **kwargs: Any) -> Any:
            # This call may resize the inputs, so forget the cached shapes.
            self._interpreter._opscope_shapes = None
            call = functools.partial(super().__call__, **kwargs)
            return self._interpreter._opscope_recorder.record(call, (), kwargs)

    class Interpreter(Recorded, stock):  # type: ignore[misc, valid-type]
        """The runtime's `Interpreter`, plus `recording=`, `.profile()` and `.recorder`."""

        _opscope_recorder = _native.Recorder()
        _opscope_shapes: dict[str, Any] | None = None
        _opscope_is_loading = False

        @overriding(stock.__init__)
        def __init__(self, *args: Any, recording: Recording | None = None, **kwargs: Any) -> None:
            given = dict(zip(_FIRST_PARAMETERS, args, strict=False)) | kwargs
            resolver = given.get("experimental_op_resolver_type")
            attachment = Attachment(module, resolve(recording), resolver)
            delegates = attachment.delegates(given.get("experimental_delegates"))
            if len(args) > 2:
                args = (*args[:2], delegates, *args[3:])
            else:
                kwargs["experimental_delegates"] = delegates
            started = time.perf_counter_ns()
            super().__init__(*args, **kwargs)
            load_ns = time.perf_counter_ns() - started
            path = given.get("model_path")
            model = os.fsdecode(path) if isinstance(path, bytes) else path or given["model_content"]
            capture = attachment.start(self, model, given.get("num_threads"))
            self._opscope_capture = capture
            self._opscope_recorder = capture.recorder
            self._opscope_is_loading = True
            capture.note(load_ns)

        @overriding(stock.allocate_tensors)
        def allocate_tensors(self) -> Any:
            started = time.perf_counter_ns()
            self._opscope_shapes = None
            result = super().allocate_tensors()
            # The first allocation counts as load time, because XNNPACK packs the weights in it.
            if self._opscope_is_loading:
                self._opscope_is_loading = False
                self._require_capture().note(load_ns=time.perf_counter_ns() - started)
            return result

        @overriding(stock.resize_tensor_input)
        def resize_tensor_input(self, *args: Any, **kwargs: Any) -> Any:
            self._opscope_shapes = None
            return super().resize_tensor_input(*args, **kwargs)

        @overriding(stock.invoke)
        def invoke(self) -> Any:
            if self._opscope_shapes is None:
                try:
                    self._opscope_shapes = _input_shapes(self)
                except Exception:  # The runtime cannot describe one of the inputs.
                    self._opscope_shapes = {}
                if self._opscope_capture is not None:
                    self._opscope_capture.note(inputs=self._opscope_shapes)
            return self._opscope_recorder.record(super().invoke, (), self._opscope_shapes)

        @overriding(stock.get_signature_runner)
        def get_signature_runner(self, *args: Any, **kwargs: Any) -> Any:
            runner = super().get_signature_runner(*args, **kwargs)
            runner.__class__ = SignatureRunner
            return runner

    for made in (SignatureRunner, Interpreter):
        made.__module__, made.__qualname__ = "opscope.tflite", made.__name__
    return Interpreter
