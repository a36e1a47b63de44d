"""An engine's inputs and outputs, and the shapes that it was built for."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from opscope._backends.tensorrt.engine import LoadedEngine
from opscope._errors import OpscopeError, UsageError
from opscope._inputs import InputRules
from opscope._profile.tensor_spec import TensorSpec, dtype_named, shape_text

_NUMPY_NAMES = {"FLOAT": "float32", "HALF": "float16"}

Feed = Mapping[str, Any]


class Refusal(UsageError):
    """The call was rejected before a run began, so nothing was recorded."""


class EngineInputRules(InputRules):
    @staticmethod
    def failed(error: Exception) -> OpscopeError:
        return UsageError(str(error)) if isinstance(error, Refusal) else InputRules.failed(error)


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | None, ...]
    on_host: bool
    holds_shape: bool  # True for a shape tensor, whose values decide the shapes of other tensors.
    in_place_of: str | None  # The input whose memory this output must share, as a KV cache does.

    @property
    def spec(self) -> TensorSpec:
        return TensorSpec(self.name, self.dtype, self.shape)


class _Limit(NamedTuple):
    """The allowed range of an input's shape or, for a shape tensor, of its values."""

    tensor: Tensor
    least: tuple[int, ...]
    most: tuple[int, ...]

    def _given(self, feed: Feed) -> tuple[int, ...]:
        array = feed[self.tensor.name]
        return tuple(array.ravel().tolist() if self.tensor.holds_shape else array.shape)

    def admits(self, feed: Feed) -> bool:
        bounds = zip(self.least, self._given(feed), self.most, strict=True)
        return all(least <= size <= most for least, size, most in bounds)

    def complaint(self, feed: Feed) -> str:
        what = "values" if self.tensor.holds_shape else "a shape"
        return (
            f"input {self.tensor.name!r} must have {what} from {shape_text(self.least)} to "
            f"{shape_text(self.most)}, not {shape_text(self._given(feed))}"
        )


def _tensor(loaded: LoadedEngine, name: str) -> Tensor:
    trt, engine = loaded.trt, loaded.engine
    kind = engine.get_tensor_dtype(name).name
    dtype = dtype_named(_NUMPY_NAMES.get(kind, kind.lower()))
    if isinstance(dtype, str):
        raise OpscopeError(
            f"the engine's tensor {name!r} is {kind}, which numpy lacks: cast it inside the model"
        )
    for profile in range(engine.num_optimization_profiles):
        layout = engine.get_tensor_format(name, profile)
        if layout != trt.TensorFormat.LINEAR:
            raise OpscopeError(
                f"the engine's tensor {name!r} is laid out as {layout.name}, which no array is: "
                "build the engine with linear inputs and outputs"
            )
    can_alias = hasattr(engine, "get_aliased_input_tensor")  # Since TensorRT 10.15.
    return Tensor(
        name,
        dtype,
        tuple(None if size < 0 else size for size in engine.get_tensor_shape(name)),
        on_host=engine.get_tensor_location(name) == trt.TensorLocation.HOST,
        holds_shape=engine.is_shape_inference_io(name),
        in_place_of=engine.get_aliased_input_tensor(name) if can_alias else None,
    )


def _limits(engine: Any, inputs: list[Tensor], profile: int) -> list[_Limit]:
    limits = []
    for tensor in inputs:
        if tensor.holds_shape:
            # Pass these by position, because the bindings have the two arguments' names swapped.
            bounds = engine.get_tensor_profile_values(profile, tensor.name)
        elif None in tensor.shape:
            bounds = engine.get_tensor_profile_shape(tensor.name, profile)
        else:
            continue
        if bounds:
            limits.append(_Limit(tensor, tuple(bounds[0]), tuple(bounds[-1])))
    return limits


class Tensors:
    def __init__(self, loaded: LoadedEngine) -> None:
        engine = loaded.engine
        self.inputs: list[Tensor] = []
        self.outputs: list[Tensor] = []
        for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
            is_input = engine.get_tensor_mode(name) == loaded.trt.TensorIOMode.INPUT
            (self.inputs if is_input else self.outputs).append(_tensor(loaded, name))
        profiles = range(engine.num_optimization_profiles)
        self._limits = [_limits(engine, self.inputs, profile) for profile in profiles]
        self._varying = [each for each in self.inputs if each.holds_shape or None in each.shape]

    @property
    def rules(self) -> InputRules:
        return EngineInputRules(
            tuple(each.spec for each in self.inputs), tuple(each.spec for each in self.outputs)
        )

    def shapes_in(self, feed: Feed) -> list[object]:
        """Return a key that is equal for two feeds exactly if one context setup suits both."""
        return [
            feed[each.name].tobytes() if each.holds_shape else feed[each.name].shape
            for each in self._varying
        ]

    def profile_for(self, feed: Feed) -> int:
        """Return the first optimisation profile that accepts the feed, or raise Refusal.

        Always choosing the first keeps the outputs independent of earlier runs.
        """
        complaints = []
        for profile, limits in enumerate(self._limits):
            broken = next((limit for limit in limits if not limit.admits(feed)), None)
            if broken is None:
                return profile
            complaints.append(broken.complaint(feed))
        raise Refusal(
            f"{'; or '.join(dict.fromkeys(complaints))}. The engine was built for no more: "
            "build it with a wider range in the option 'shapes'"
        )
