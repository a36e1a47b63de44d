"""A subclass of the runtime's IOBinding that remembers its inputs' shapes for the recorder."""

from types import SimpleNamespace
from typing import Any

from opscope._backends.onnxruntime.runtime import ort
from opscope._backends.subclassing import overriding

_Stock = ort.IOBinding


class IOBinding(_Stock):  # type: ignore[misc, valid-type]
    @overriding(_Stock.__init__)
    def __init__(self, session: Any) -> None:
        super().__init__(session)
        # Maps an input's name to an object with a `shape`.
        self._opscope_inputs: dict[str, Any] = {}

    @overriding(_Stock.bind_cpu_input)
    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        super().bind_cpu_input(name, arr_on_cpu)
        self._opscope_inputs[name] = SimpleNamespace(shape=getattr(arr_on_cpu, "shape", None))

    @overriding(_Stock.bind_input)
    def bind_input(
        self,
        name: str,
        device_type: Any,
        device_id: Any,
        element_type: Any,
        shape: Any,
        buffer_ptr: Any,
    ) -> None:
        super().bind_input(name, device_type, device_id, element_type, shape, buffer_ptr)
        self._opscope_inputs[name] = SimpleNamespace(shape=tuple(shape))

    @overriding(_Stock.bind_ortvalue_input)
    def bind_ortvalue_input(self, name: str, ortvalue: Any) -> None:
        super().bind_ortvalue_input(name, ortvalue)
        self._opscope_inputs[name] = ortvalue

    @overriding(_Stock.clear_binding_inputs)
    def clear_binding_inputs(self) -> None:
        super().clear_binding_inputs()
        self._opscope_inputs.clear()
