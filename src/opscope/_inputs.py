"""Checks the arguments of `Session.run`, and writes the error messages for that method.

`SessionCore.run` (_binding/session.pxi) has a fast path for inputs that already have the right type
and shape. It passes all other inputs to `InputRules.feed`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from opscope._errors import OpscopeError, UsageError
from opscope._profile.tensor_spec import TensorSpec, dtype_name, shape_text


def listing(names: Iterable[object]) -> str:
    return ", ".join(map(repr, names)) or "none"


@dataclass(frozen=True)
class InputRules:
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    # Inputs that may be left out. An entry that is not also in `inputs` overrides a constant.
    optional: tuple[TensorSpec, ...] = ()
    # ONNX Runtime describes an input of unknown rank as a scalar.
    scalars_may_have_any_rank: bool = False
    # False for ONNX Runtime. In a numpy array of bytes, a string that fills its whole item has no
    # terminating NUL, and ONNX Runtime then reads past the item's end.
    takes_byte_strings: bool = True

    def feed(self, inputs: Any) -> dict[str, Any]:
        """Return the inputs by name, never cast. Raise UsageError if the model cannot take them."""
        names = listing(spec.name for spec in self.inputs)
        if not isinstance(inputs, Mapping):
            if len(self.inputs) != 1:
                raise UsageError(f"pass a mapping of name to array: the model's inputs are {names}")
            inputs = {self.inputs[0].name: inputs}
        specs = {spec.name: spec for spec in (*self.inputs, *self.optional)}
        if unknown := [name for name in inputs if name not in specs]:
            raise UsageError(f"the model has no input {listing(unknown)}: its inputs are {names}")
        absent = (spec for spec in self.inputs if spec.name not in inputs)
        if missing := [spec.name for spec in absent if spec not in self.optional]:
            raise UsageError(f"input {listing(missing)} is missing: the model's inputs are {names}")
        return {name: self._checked(specs[name], value) for name, value in inputs.items()}

    def _checked(self, spec: TensorSpec, value: Any) -> Any:
        if spec.shape is None:
            return value  # A sequence, map or optional, which the runtime checks.
        wanted = dtype_name(spec.dtype)
        if not isinstance(value, np.ndarray | np.generic):
            raise UsageError(
                f"input {spec.name!r} must be a numpy array of {wanted}, not "
                f"{type(value).__name__}: convert it with numpy.asarray"
            )
        array = np.asarray(value)
        if dtype_name(array.dtype) != wanted or not array.dtype.isnative:
            how = "convert it with .astype"
            if spec.quantization:
                how = "quantise it with scale {} and zero point {}".format(*spec.quantization)
            raise UsageError(
                f"input {spec.name!r} must be {wanted}, not {array.dtype}, and is never cast: {how}"
            )
        if array.dtype.kind == "S" and not self.takes_byte_strings:
            raise UsageError(
                f"input {spec.name!r} must hold str, not bytes: decode it with numpy.char.decode"
            )
        fits = len(spec.shape) == array.ndim and all(
            size in (None, given) for size, given in zip(spec.shape, array.shape, strict=True)
        )
        if not fits and (spec.shape or not self.scalars_may_have_any_rank):
            raise UsageError(
                f"input {spec.name!r} must have shape {shape_text(spec.shape)}, not "
                f"{shape_text(array.shape)}: only dimensions marked ? may vary"
            )
        return array

    def wanted(self, outputs: Any) -> list[str]:
        """Check the `outputs` argument of `Session.run`, and return the names without repeats."""
        known = [spec.name for spec in self.outputs]
        is_one = isinstance(outputs, str) or not isinstance(outputs, Iterable)
        names = [outputs] if is_one else list(outputs)
        unknown = [name for name in names if name not in known]
        if unknown or not names:
            cause = f"the model has no output {listing(unknown)}" if names else "no output is named"
            raise UsageError(f"{cause}: its outputs are {listing(known)}")
        return list(dict.fromkeys(names))

    @staticmethod
    def closed() -> OpscopeError:
        return OpscopeError("the session is closed: make a new one to run the model again")

    @staticmethod
    def failed(error: Exception) -> OpscopeError:
        return OpscopeError(f"the run failed: {str(error).strip() or type(error).__name__}")
