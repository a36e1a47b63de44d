"""A model under a Session, as arms that run the very same instance with and without our hook.

Two instances of one model differ by up to 5% through where their memory lies, which would hide
what is being measured.
"""

import gc
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import onnxruntime

import opscope
from benchmarks.paired import Arm
from opscope import _native
from opscope._backends.onnxruntime.runtime import installed_module, runtime_of
from opscope._backends.tflite.backend import Loaded
from opscope._backends.tflite.runtime import preferred_module
from opscope._capture.self_check import checked_layout
from opscope._cli.bench_inputs import Shape, make_inputs

Model = Path | bytes


def _inside(session: opscope.Session, wanted: Callable[[Any], bool]) -> Any:
    """One of a Session's parts, which it has no other reason to give away."""
    level: list[Any] = [session]
    for _ in range(6):
        level = [part for part in gc.get_referents(*level) if not isinstance(part, type)]
        for part in level:
            if wanted(part):
                return part
    raise LookupError("Session is no longer made of what the benchmarks expect")


class _Subject:
    def __init__(
        self, model: Model, shape: Shape | None, directory: Path | None, backend: str | None = None
    ) -> None:
        self.model = model
        recording = opscope.Recording(capture="native", directory=directory)
        self.session = opscope.Session(model, backend=backend, threads=1, recording=recording)
        self.feed = make_inputs(self.session.inputs, [(None, shape)] if shape else [], 0)
        self.session.run(self.feed)


class Onnx(_Subject):
    def __init__(self, model: Model, shape: Shape | None = None, directory: Path | None = None):
        super().__init__(model, shape, directory)
        self._inner = _inside(self.session, lambda part: type(part).__name__ == "InferenceSession")
        layout = checked_layout(runtime_of(installed_module()), "native")
        self._kernels = _native.OnnxRuntimeKernels(layout, self._inner)
        self._call = (
            [spec.name for spec in self.session.outputs],
            self.feed,
            onnxruntime.RunOptions(),
        )

    def _hook(self, recorder: _native.Recorder) -> None:
        self._kernels.detach()
        self._kernels.attach(recorder)

    def call_through(self, wrap: Callable[[Any], Any]) -> Any:
        """From now on every arm calls what `wrap` makes of the runtime's session. Gives that."""
        self._inner = wrap(self._inner)
        recorder, options = self.session._capture.recorder, self._call[2]
        runner = _native.OnnxRuntimeRunner(recorder, self._inner.run, options)
        _native.attach_runner(self.session, runner, self.session._model_rules)
        return self._inner

    def recorded(self, paused: bool = False, hooked: bool = True) -> Arm:
        def prepare() -> None:
            self._kernels.set_attached(hooked)
            (self.session.recorder.pause if paused else self.session.recorder.resume)()

        return Arm(partial(self.session.run, self.feed), prepare)

    def recorded_by(self, other: "Onnx") -> Arm:
        """This instance, writing to the recorder of another Session of the same model."""
        recorder = other.session._capture.recorder
        run = partial(recorder.record, self._inner.run, self._call, self.feed)
        return Arm(run, partial(self._hook, recorder))

    def unhooked(self) -> Arm:
        """The runtime's innermost call, without even its own Python layer."""
        return Arm(
            partial(self._inner.run, *self._call), partial(self._kernels.set_attached, False)
        )

    def as_stock(self) -> Arm:
        """Unhooked, and through `InferenceSession.run`, as an application calls it."""
        stock = stock_session(self.model)
        stock._sess = self._inner
        return Arm(partial(stock.run, None, self.feed), partial(self._kernels.set_attached, False))

    def never_hooked(self, profile_to: Path | None = None) -> Arm:
        return Arm(partial(stock_session(self.model, profile_to)._sess.run, *self._call))

    def own_profiler(self, scratch: Path) -> tuple[Arm, Arm]:
        """Stock instances with the runtime's profiler on, and off."""
        return self.never_hooked(scratch / "profile"), self.never_hooked()


def stock_session(model: Model, profile_to: Path | None = None) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    if profile_to is not None:
        options.enable_profiling = True
        options.profile_file_prefix = str(profile_to)
    return onnxruntime.InferenceSession(model, options)


def stock_interpreter(path: Model) -> Any:
    interpreter = preferred_module().Interpreter(str(path), num_threads=1)
    interpreter.allocate_tensors()
    return interpreter


def _stock_run(interpreter: Any, values: list[Any]) -> Callable[[], object]:
    """The three calls by which an application runs a stock interpreter."""
    indices = [entry["index"] for entry in interpreter.get_input_details()]
    inputs = list(zip(indices, values, strict=True))
    outputs = [entry["index"] for entry in interpreter.get_output_details()]

    def run() -> object:
        for index, value in inputs:
            interpreter.set_tensor(index, value)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in outputs]

    return run


class Tflite(_Subject):
    def __init__(self, model: Model, directory: Path | None = None) -> None:
        super().__init__(model, None, directory)
        loaded = _inside(self.session, lambda part: isinstance(part, Loaded))
        interpreter = loaded._interpreter
        # Its own check would take the Session's hold on it for a view. This costs the same.
        interpreter._safe_to_run = lambda: sys.getrefcount(interpreter._interpreter) > 0
        self._interpreter = interpreter
        self._hook = loaded.hook

    def recorded(self) -> Arm:
        return Arm(partial(self.session.run, self.feed), partial(self._hook.set_attached, True))

    def unhooked(self) -> Arm:
        """With XNNPACK's own timestamps off too."""
        run = _stock_run(self._interpreter, list(self.feed.values()))
        return Arm(run, partial(self._hook.set_attached, False))

    def never_hooked(self) -> Arm:
        return Arm(_stock_run(stock_interpreter(self.model), list(self.feed.values())))
