"""One descriptor for each backend. It holds all that the rest of opscope knows about a backend.

A descriptor is plain data, so code that reads saved profiles can use it with no runtime installed.
A backend's code is in its own package under `_backends`.
"""

from typing import Literal, NamedTuple


class ModelFormat(NamedTuple):
    """A file has this format if one of the magic byte strings in `marks` is found at `offset`."""

    name: str
    offset: int
    marks: tuple[bytes, ...]
    is_compiled: bool = False  # The file was already built for its input shapes.


# Protobuf has no magic bytes. But ONNX writers put the version field first, and its tag is 0x08.
ONNX_MODEL = ModelFormat("ONNX", 0, (b"\x08",))
ORT_MODEL = ModelFormat("ORT", 4, (b"ORTM",))
TFLITE_MODEL = ModelFormat("TFLite", 4, (b"TFL3",))
# In order: TensorRT engines; TensorRT-RTX and version-compatible engines; engines of old versions.
ENGINE = ModelFormat("TensorRT engine", 0, (b"ftrt", b"vtrt", b"ptrt"), is_compiled=True)


class RuntimePackage(NamedTuple):
    """A Python package that can serve as a backend's runtime."""

    name: str  # The name of the distribution, as pip knows it.
    module: str
    patched_class: str | None = None  # The class in `module` whose objects `patch` records.
    # The package's other modules that `patch` records, each with its class.
    also_patched: tuple[tuple[str, str], ...] = ()


class Backend(NamedTuple):
    name: str
    formats: tuple[ModelFormat, ...] = ()
    packages: tuple[RuntimePackage, ...] = ()  # In order of preference.

    # Where the backend's operators are timed.
    timed_on: Literal["host", "device"] = "host"
    # False if the runtime's public API reports operators' times. No self-check is needed then.
    needs_hooks: bool = True
    # True if timing the operators makes a run much slower. Such a run is then compared only with
    # other timed runs.
    timing_slows_runs: bool = False
    default_sample_every: int = 1
    # True if a model can have several graphs to run. Two sessions of one model may then have no
    # outermost operator in common.
    has_several_entry_points: bool = False
    # True if the backend compiles the model. It must then be given the input shapes, through the
    # options `shapes` and `free_dimensions`.
    builds_for_shapes: bool = False
    # True if `opscope bench` can fall back on the backend's `own_profiler` module when hooks fail.
    has_own_profiler: bool = False
    # The placements that mean the CPU, and the operator types that copy to or from a device.
    cpu_placements: tuple[str, ...] = ()
    copy_types: tuple[str, ...] = ()


ONNXRUNTIME = Backend(
    name="onnxruntime",
    formats=(ONNX_MODEL, ORT_MODEL),
    packages=(
        RuntimePackage(
            "onnxruntime", "onnxruntime.capi.onnxruntime_inference_collection", "InferenceSession"
        ),
    ),
    has_own_profiler=True,
    cpu_placements=("CPUExecutionProvider", "XnnpackExecutionProvider", "DnnlExecutionProvider"),
    copy_types=("MemcpyFromHost", "MemcpyToHost"),
)
TFLITE = Backend(
    name="tflite",
    formats=(TFLITE_MODEL,),
    packages=(
        RuntimePackage(
            "ai-edge-litert",
            "ai_edge_litert.interpreter",
            "Interpreter",
            also_patched=(("ai_edge_litert.compiled_model", "CompiledModel"),),
        ),
        RuntimePackage("tflite-runtime", "tflite_runtime.interpreter", "Interpreter"),
        RuntimePackage("tensorflow", "tensorflow.lite.python.interpreter", "Interpreter"),
    ),
    has_several_entry_points=True,
    # Flex runs TensorFlow's own kernels.
    cpu_placements=("CPU", "XNNPACK", "TfLiteFlexDelegate"),
)
TFLITE_MICRO = Backend(
    name="tflite-micro",
    formats=(TFLITE_MODEL,),
    packages=(RuntimePackage("tflite-micro", "tflite_micro.python.tflite_micro.runtime"),),
    cpu_placements=("CPU",),
)
TENSORRT = Backend(
    name="tensorrt",
    formats=(ONNX_MODEL, ENGINE),
    packages=(
        RuntimePackage("tensorrt", "tensorrt"),
        RuntimePackage("tensorrt-rtx", "tensorrt_rtx"),
    ),
    timed_on="device",
    needs_hooks=False,
    timing_slows_runs=True,
    default_sample_every=100,
    builds_for_shapes=True,
)

# A model's default backend is the first backend in this list that accepts the model's format.
BACKENDS = {each.name: each for each in (ONNXRUNTIME, TFLITE, TFLITE_MICRO, TENSORRT)}


def backend_named(name: str) -> Backend:
    """Return the descriptor of the backend with this name.

    A file from a newer opscope may name an unknown backend. That backend gets the default values.
    """
    return BACKENDS.get(name) or Backend(name=name)
