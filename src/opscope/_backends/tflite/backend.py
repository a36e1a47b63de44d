"""The TFLite backend of Session. `open_model` loads a model, and attachment.py hooks it."""

import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from opscope import _native
from opscope._backends.model_file import ModelFile
from opscope._backends.opened import OpenedModel
from opscope._backends.tflite import canaries as canaries  # See `Runtime.canaries`.
from opscope._backends.tflite.attachment import Attachment
from opscope._backends.tflite.delegates import keep_alive
from opscope._backends.tflite.runtime import preferred_module, stock_class
from opscope._backends.tflite.tensors import by_name, memory_of
from opscope._capture.capture import Capture
from opscope._capture.fingerprint import model_info
from opscope._capture.settings import Settings
from opscope._errors import OpscopeError, UsageError
from opscope._inputs import InputRules, listing
from opscope._profile.tensor_spec import TensorSpec, dtype_name, dtype_named

OPTIONS = ("signature", "delegates", "op_resolver")

# Found only once. Looking for a package that is not installed runs a callback of Python's, in which
# an exception of the application would be lost.
_module = preferred_module()
# The runtime resets only the main graph's variable tensors. A model with one of these operators may
# have other state.
_STATE_ELSEWHERE = {"VAR_HANDLE", "CALL_ONCE", "WHILE", "IF", "STABLEHLO_COMPOSITE"}


class Loaded:
    """An interpreter and the subgraph that a Session runs. `_native.TfliteRunner` drives it."""

    def __init__(
        self, interpreter: Any, signature: str | None, hook: "_native.TfliteHook | None"
    ) -> None:
        self._interpreter = interpreter
        self.wrapper = wrapper = interpreter._interpreter
        signatures = wrapper.GetSignatureDefs()
        if signature is None:
            main = (key for key in signatures if wrapper.GetSubgraphIndexFromSignature(key) == 0)
            signature = next(main, None)
        elif signature not in list(signatures):
            raise UsageError(
                f"the model has no signature {signature!r}: it has {listing(signatures)}"
            )
        if signature is None:
            self.subgraph = 0
            self._input_tensors = by_name(wrapper, wrapper.InputIndices(), "input")
            self.output_tensors = by_name(wrapper, wrapper.OutputIndices(), "output")
        else:
            self.subgraph = wrapper.GetSubgraphIndexFromSignature(signature)
            self._input_tensors = dict(signatures[signature]["inputs"])
            self.output_tensors = dict(signatures[signature]["outputs"])
        # In tflite-runtime 2.14, only the call without an argument applies XNNPACK.
        wrapper.AllocateTensors()
        wrapper.AllocateTensors(self.subgraph)
        self.hook = hook
        ends = self._input_tensors.values(), self.output_tensors.values()
        memory = memory_of(hook, wrapper, self.subgraph, *ends)
        self.tensors = _native.TfliteTensors(wrapper, self.subgraph, memory)

    def _details(self, tensor: int) -> Any:
        return self._interpreter._get_tensor_details(tensor, self.subgraph)

    def _specs(self, tensors: Mapping[str, int]) -> Iterator[TensorSpec]:
        for name, tensor in tensors.items():
            details = self._details(tensor)
            scale, zero_point = details["quantization"]
            yield TensorSpec(
                name,
                dtype_named(dtype_name(np.dtype(details["dtype"]))),
                tuple(None if size < 0 else size for size in details["shape_signature"].tolist()),
                (float(scale), int(zero_point)) if scale else None,
            )

    def rules(self) -> InputRules:
        return InputRules(
            tuple(self._specs(self._input_tensors)), tuple(self._specs(self.output_tensors))
        )

    def allocated_inputs(self) -> Iterator[tuple[str, int, list[int]]]:
        for name, tensor in self._input_tensors.items():
            yield name, tensor, self._details(tensor)["shape"].tolist()

    def resize(self, shapes: Mapping[int, tuple[int, ...]]) -> None:
        for tensor, shape in shapes.items():
            self.wrapper.ResizeInputTensor(tensor, np.array(shape, np.int32), False, self.subgraph)
        self.wrapper.AllocateTensors(self.subgraph)

    def reset_in_place(self) -> bool:
        """Reset the model's state. Return False if that needs the model to be loaded again."""
        types = {self.wrapper.NodeName(node) for node in range(self.wrapper.NumNodes())}
        if self.subgraph != 0 or types & _STATE_ELSEWHERE:
            return False
        self.wrapper.ResetVariableTensors()
        return True


def _delegates(options: Mapping[str, Any]) -> list[Any]:
    given = options.get("delegates") or ()
    if isinstance(given, Iterable):
        delegates = list(given)
        if all(hasattr(each, "_get_native_delegate_pointer") for each in delegates):
            return delegates
    raise UsageError(f"delegates must be a list of what `load_delegate` gives, not {given!r}")


def open_model(
    model: ModelFile, threads: int | None, options: Mapping[str, Any], settings: Settings
) -> OpenedModel:
    signature, their_delegates = options.get("signature"), _delegates(options)
    resolver = options.get("op_resolver") or _module.OpResolverType.AUTO
    if not isinstance(resolver, _module.OpResolverType):
        raise UsageError(f"op_resolver must be an OpResolverType of the runtime, not {resolver!r}")
    attachment = Attachment(_module, settings, resolver)
    arguments = {
        "model_content" if isinstance(model.source, bytes) else "model_path": model.source,
        "num_threads": threads,
        "experimental_op_resolver_type": resolver,
    }

    def load() -> tuple[Loaded, Capture, int]:
        delegates = attachment.delegates(their_delegates)
        started = time.perf_counter_ns()
        interpreter = stock_class(_module)(experimental_delegates=delegates, **arguments)
        created = time.perf_counter_ns()
        keep_alive(their_delegates, interpreter._interpreter)
        capture = attachment.start(interpreter, model.source, threads)
        resumed = time.perf_counter_ns()
        loaded = Loaded(interpreter, signature, attachment.hook)
        return loaded, capture, created - started + time.perf_counter_ns() - resumed

    def load_again() -> Loaded:
        if model_info(model.source, None) != first_loaded:
            raise OpscopeError(
                f"{model} must be loaded again, but has changed or gone. Make a new session"
            )
        return load()[0]

    first_loaded = model_info(model.source, None)
    loaded, capture, load_ns = load()
    rules = loaded.rules()
    capture.note(load_ns, [spec.name for spec in rules.inputs])
    runner = _native.TfliteRunner(capture.recorder, loaded, load_again)
    return OpenedModel(rules, runner, capture, runner.reset_state)
