"""The self-check for CompiledModel, whose hook enters through XNNPACK's kernel.

LiteRT's package has two copies of TFLite. The canaries are CompiledModels, so that they run in the
same copy as the application's models.
"""

from typing import Any

import numpy as np

from opscope._backends.tflite import canaries
from opscope._backends.tflite.delegates import keep_alive
from opscope._backends.tflite.runtime import watch_libraries
from opscope._backends.wrapping import Unrecorded
from opscope._errors import OpscopeError

_ELEMENTS = 32768  # In each of the canary's tensors.


class _InCompiledModel(canaries.Canary):
    def _load(self, module: Any, shape: list[int] | None) -> None:
        stock: Any = type("CompiledModel", (Unrecorded, module.CompiledModel), {})
        self._model = self.hook.enter_during(lambda: stock.from_buffer(self._content))
        keep_alive(self.hook, self._model._model)
        for position in (0, 1) if shape and hasattr(stock, "resize_input_tensor") else ():
            self._model.resize_input_tensor(position, shape, strict=False)

    def _infer(self, *values: float) -> Any:
        model = self._model
        inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
        for buffer, value in zip(inputs, values, strict=True):
            buffer.write(np.full(_ELEMENTS, value, np.float32))
        self.recorder.record(model.run_by_index, (0, inputs, outputs), None)
        return outputs[0].read(_ELEMENTS, np.float32)


def check(module: Any, level: str) -> dict[str, int] | None:
    if not watch_libraries(module):
        raise OpscopeError("the registration of XNNPACK's kernel was not found")
    return canaries.check(module, level, _InCompiledModel)
