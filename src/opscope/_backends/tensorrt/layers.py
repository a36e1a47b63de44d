"""Describes an engine's layers, and creates the profiler that receives their times."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from opscope._backends.tensorrt.engine import LoadedEngine
from opscope._native import LayerTimes
from opscope._profile.layer_metadata import layer_tensors, onnx_sources
from opscope._profile.tensor_bytes import bytes_of
from opscope._profile.tensor_spec import dtype_name


class LayerTensor(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int | None, ...] | None  # As the engine has it, so a free dimension stays free.
    size_bytes: int | None


def _tensors(entries: Iterable[Mapping[str, Any]]) -> tuple[LayerTensor, ...]:
    return tuple(
        LayerTensor(spec.name, dtype_name(spec.dtype), spec.shape, bytes_of(spec))
        for spec in layer_tensors(entries)
    )


class Layer(NamedTuple):
    op_type: str = "Layer"
    position: int = -1
    sources: tuple[str, ...] = ()
    inputs: tuple[LayerTensor, ...] = ()
    outputs: tuple[LayerTensor, ...] = ()


def read_layers(information: str) -> Iterator[tuple[str, Layer]]:
    """Yield each layer's name and description from the engine inspector's JSON.

    The JSON has only names, unless the engine was built with the profiling verbosity DETAILED.
    """
    # `strict=False`, because the metadata uses control characters as separators.
    for position, entry in enumerate(json.loads(information, strict=False)["Layers"]):
        if isinstance(entry, str):
            yield entry, Layer(position=position)
            continue
        op_type = entry.get("LayerType") or Layer().op_type
        sources = onnx_sources(entry.get("Metadata", ""))
        inputs, outputs = (_tensors(entry.get(side, ())) for side in ("Inputs", "Outputs"))
        yield entry["Name"], Layer(op_type, position, sources, inputs, outputs)


def inspect_layers(loaded: LoadedEngine, context: Any) -> dict[str, Layer]:
    """Return the layers by name. A layer that is missing here still gets its name and its time."""
    inspector = loaded.engine.create_engine_inspector()
    if inspector is None:
        return {}
    # Ask twice. The engine lists the layers of every optimisation profile. A context lists the
    # layers that were compiled for that context.
    form = loaded.trt.LayerInformationFormat.JSON
    texts = [inspector.get_engine_information(form)]
    inspector.execution_context = context
    texts.append(inspector.get_engine_information(form))
    layers: dict[str, Layer] = {}
    for text in texts:
        try:
            layers.update(read_layers(text))
        # Some versions do not escape names, so their JSON is invalid.
        except (ValueError, LookupError, TypeError, AttributeError):
            continue
    return layers


def profiler_for(trt: Any, times: LayerTimes) -> Any:
    """Return an IProfiler that makes TensorRT call `times.report`, in Cython, directly.

    The Cython class cannot inherit from IProfiler itself.
    """

    class Profiler(trt.IProfiler):  # type: ignore[misc]
        pass

    profiler = Profiler()
    profiler.report_layer_time = times.report
    return profiler
