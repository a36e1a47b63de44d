"""What the matrix runs. Runtimes are paired, so that the rows are few."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    name: str
    python: str
    onnxruntime: str  # A requirement, as are `tflite` and `pins`.
    tflite: str
    pins: tuple[str, ...] = ()
    micro: bool = False  # Whether it has TFLite Micro too.
    hooks: bool = True
    jemalloc: bool = False
    emulated: bool = False

    @property
    def backends(self) -> tuple[str, ...]:
        return ("onnxruntime", "tflite", *["tflite-micro"] * self.micro)

    @property
    def requirements(self) -> tuple[str, ...]:
        return (self.onnxruntime, self.tflite, *["tflite-micro"] * self.micro, *self.pins)

    @property
    def level(self) -> str:
        """The level of capture that all its runtimes must reach."""
        return "native" if self.hooks else "runs"

    @property
    def tests(self) -> tuple[str, ...]:
        if not self.hooks:
            return ("tests/test_without_hooks.py",)
        return (
            "tests/session",
            "tests/backends",
            "tests/capture",
            "tests/differential",
            "tests/test_patch.py",
        )


_OLDEST_DEPENDENCIES = ("numpy==1.23.*", "msgspec==0.18.*", "rich==13.0.*", "jinja2==3.1.0")

ROWS = (
    Row("oldest", "3.10", "onnxruntime==1.17.*", "ai-edge-litert==1.2.*", _OLDEST_DEPENDENCIES),
    Row("tflite-runtime", "3.11", "onnxruntime==1.20.*", "tflite-runtime==2.14.*", ("numpy<2",)),
    Row("tensorflow", "3.11", "onnxruntime==1.23.*", "tensorflow-cpu"),
    Row("older", "3.11", "onnxruntime==1.26.*", "ai-edge-litert==1.4.*"),
    Row("recent", "3.11", "onnxruntime==1.29.*", "ai-edge-litert==2.1.*"),
    Row("newest", "3.14", "onnxruntime", "ai-edge-litert", micro=True),
    Row("jemalloc", "3.11", "onnxruntime", "ai-edge-litert", jemalloc=True),
    Row("aarch64", "3.11", "onnxruntime", "ai-edge-litert", emulated=True),
    Row("no-hooks", "3.11", "onnxruntime", "ai-edge-litert", micro=True, hooks=False),
)
