# The types of the extension module, which is built from _binding/. The extension imports no opscope
# module except _errors, so the objects that the backends pass to it are typed as Any.

from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

_Result = TypeVar("_Result")

HAS_HOOKS: bool
"""If false, the ONNX Runtime, TFLite and TFLite Micro hooks' classes and functions do not exist."""

# The recorder's limits and flags. They are defined and explained in native/recorder/layout.h,
# block.h and slow_runs.h.
MAX_TAG_BYTES: int
MAX_ERROR_BYTES: int
MAX_SHAPE_WORDS: int
MAX_FIELD_BYTES: int
SLOW_RUN_HALF_LIFE_NS: float
RUN_SERIES: int
START_UNKNOWN_BIT: int
FIELD_SEPARATOR: bytes
FLAG_SAMPLED: int
FLAG_TRUNCATED: int
FLAG_NEW_SHAPE: int
FLAG_FIRST_RUN: int
FLAG_USUAL: int
FLAG_ABANDONED: int

current_tag: ContextVar[bytes]

Copy = tuple[dict[str, NDArray[np.int64]], dict[str, bytes]]
"""A raw snapshot: the columns and the texts that native/reader/snapshot.h describes."""

def read_block(block: object, status_only: bool, writer_is_dead: bool) -> Copy:
    """Take a snapshot of the block in a buffer. Raise DamagedFileError if the block is invalid."""

def clock_name() -> str: ...
def clock_cost_ns() -> float: ...

class Recorder:
    """`Recorder()` records nothing. `Recorder.allocate` makes a recorder that does record."""

    on_fault: Callable[[str], object] | None
    """Called at the end of a run if something has gone wrong in recording. It is called once."""

    on_first_run_after_fork: Callable[[Recorder], object] | None

    @staticmethod
    def allocate(
        operators: int,
        buffer_events: int,
        sample_every: int,
        slow_runs: int = 0,
        timing_slows_runs: bool = False,
    ) -> Recorder: ...
    @property
    def block_bytes(self) -> int: ...
    def move_to_file(self, descriptor: int) -> None: ...
    def set_metadata(self, about: bytes) -> None: ...
    @property
    def input_names(self) -> tuple[str, ...]: ...
    @property
    def fault(self) -> str | None: ...
    @property
    def hook_count(self) -> int: ...
    def name_inputs(self, names: Iterable[str]) -> None:
        """Add input names. The recorder stores the shapes of only the inputs that were named."""
    def pause(self) -> None: ...
    def resume(self) -> None: ...
    def clear(self) -> None: ...
    def snapshot(self, since: int = 0, status_only: bool = False) -> Copy: ...
    def record(
        self, function: Callable[..., _Result], arguments: tuple[Any, ...], inputs: object
    ) -> _Result:
        """Record a call whose operators execute on this thread."""
    def begin_elsewhere(self, inputs: object, key: int) -> PendingRun:
        """Begin a run whose operators execute on other threads. They find the run by `key`."""

class PendingRun:
    def finish(self, error: object = None) -> None: ...
    def __enter__(self) -> PendingRun: ...
    def __exit__(self, kind: object, error: object, traceback: object) -> None: ...

class Runner: ...

class OnnxRuntimeRunner(Runner):
    def __init__(
        self, recorder: Recorder, run: Callable[..., Any], run_options: object
    ) -> None: ...

class TfliteTensors:
    """Copies arrays into and out of one subgraph's tensors."""

    def __init__(self, wrapper: Any, subgraph: int) -> None: ...

class TfliteRunner(Runner):
    def __init__(self, recorder: Recorder, loaded: Any, load: Callable[[], Any]) -> None: ...
    def reset_state(self) -> None: ...

class LayerTimes:
    """The layer times that one TensorRT context has reported for its latest run."""

    def __init__(self, recorder: Recorder, describe: Callable[[str], Any]) -> None: ...
    def report(self, name: str, ms: float) -> None: ...
    def forget(self) -> None: ...
    def note_fault(self, what: str) -> None: ...

class TensorRtRunner(Runner):
    def __init__(self, recorder: Recorder, lanes: Any, times_layers: bool) -> None: ...

class SessionCore:
    def run(
        self, inputs: Mapping[str, Any] | Any, *, outputs: Iterable[str] | None = None
    ) -> dict[str, Any]: ...

def attach_runner(session: SessionCore, runner: Runner, rules: Any) -> None: ...
def detach_runner(session: SessionCore) -> None: ...
def record_with_copied_options(
    recorder: Recorder, function: Callable[..., Any], arguments: tuple[Any, ...], inputs: object
) -> Any: ...

class OnnxRuntimeLayout:
    offsets: dict[str, int]
    @staticmethod
    def learn(
        first_canary: object,
        second_canary: object,
        run_first: Callable[[Any], object],
        run_options: object,
    ) -> OnnxRuntimeLayout: ...
    def run_key(self, run_options: object) -> int:
        """Return the key for `Recorder.begin_elsewhere`. `run_options` must be a RunOptions."""

class OnnxRuntimeKernels:
    def __init__(self, layout: OnnxRuntimeLayout, session: object) -> None: ...
    def __len__(self) -> int: ...
    def attach(self, recorder: Recorder) -> None: ...
    def detach(self) -> None: ...
    def set_attached(self, attached: bool) -> None:
        """Bypass the attached hooks, or restore them, without creating them again."""

class TfliteHook:
    def delegate_addresses(self) -> tuple[int, int]: ...
    def node_count(self) -> int: ...
    def start(self, recorder: Recorder, layout: dict[str, int] | None) -> None: ...
    def start_learning(self, recorder: Recorder) -> None: ...
    def learnt_layout(self) -> dict[str, int]: ...
    def direct_tensors(
        self, wrapper: Any, subgraph: int, dtypes: list[Any], tensor: int, data: int
    ) -> TfliteTensors | None:
        """Return a TfliteTensors that copies with memcpy, which is faster.

        Return None unless one of the hook's subgraphs has `tensor` at the address `data`.
        """

    def set_attached(self, attached: bool) -> None: ...

class MicroCalls:
    def __init__(self, wrapper: Any) -> None: ...
    def Invoke(self, subgraph: int) -> None: ...

def learn_micro_layout(
    constructor: int,
    input_function: int,
    first_canary: object,
    second_canary: object,
    content: bytes,
    positions: list[tuple[int, int]],
) -> dict[str, int]:
    """Learn TFLite Micro's private offsets from two canaries. This runs the first canary.

    The first canary's nodes must start in the order of `positions`. Its first input must be one
    byte long, and its second input must hold `content`.
    """

class HookedMicroCalls(MicroCalls):
    def __init__(
        self,
        wrapper: Any,
        layout: dict[str, int],
        invoke: int,
        recorder: Recorder,
        nodes: Iterable[Any],
    ) -> None: ...
    def direct_tensors(
        self, input_function: int, inputs: list[Any], output_function: int, outputs: list[Any]
    ) -> TfliteTensors:
        """Return a TfliteTensors that copies with memcpy.

        `inputs` and `outputs` hold the details that the wrapper gives for each tensor.
        """
    def set_attached(self, attached: bool) -> None: ...
