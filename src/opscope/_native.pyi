# The types of the extension module, which is built from _binding/. The extension imports no opscope
# module but the common ones, so the objects that the backends pass to it are typed as Any.

from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from enum import IntEnum
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

_Result = TypeVar("_Result")

HAS_HOOKS: bool
"""If false, the ONNX Runtime, TFLite and TFLite Micro hooks' classes and functions do not exist."""

# The recorder's limits and flags. They are defined and explained in native/recorder/layout.h and
# block.h.
MAX_TAG_BYTES: int
MAX_ERROR_BYTES: int
MAX_SHAPE_WORDS: int
TRACE_ID_WORDS: int
MAX_FIELD_BYTES: int
RUN_SERIES: int
CLASS_SHAPE_BYTES: int
WHOLE_SHARE: int
START_UNKNOWN_BIT: int
FIELD_SEPARATOR: bytes
FLAG_SAMPLED: int
FLAG_TRUNCATED: int
FLAG_NEW_SHAPE: int
FLAG_FIRST_RUN: int
FLAG_USUAL: int
FLAG_ABANDONED: int
FLAG_IN_FLIGHT: int
FLAG_STRIDED_INPUT: int
FLAG_LAUNCH_ONLY: int
FLAG_TRACED: int

current_tag: ContextVar[bytes]

class TagLabel(bytes): ...

Copy = tuple[dict[str, NDArray[np.int64]], dict[str, bytes]]
"""A raw snapshot: the columns and the texts that native/reader/snapshot.h describes."""

ModelSize = dict[str, int]
"""What a recorder must have room for; see native/recorder/sizes.h."""

def seize_slot(descriptor: int) -> bool:
    """Lock a slot until the descriptor is closed. Return False if a session holds the slot."""

def read_block(
    block: object,
    status_only: bool,
    descriptor: int = -1,
    has_flock: bool = False,
    since: int = 0,
    records_only: bool = False,
) -> tuple[Copy, bool]:
    """Take a snapshot of a file's content, and tell whether its writer is alive.

    `Request` in native/reader/snapshot.h describes the choices.
    Raise DamagedFileError if the content is invalid.
    """

def ring_backlog(block: object, since: int) -> tuple[int, float]:
    """See native/reader/backlog.h."""

def rules_of_settings() -> dict[str, tuple[str, range | None, int]]:
    """For each setting: what it must be in words, and for a count also its range and default."""

def settings_in_environment() -> dict[str, tuple[str, str | int | None]]:
    """For each setting whose variable is set: the text, and the value, or None if it is invalid."""

def estimated_size(nodes: int, has_loops: bool) -> ModelSize: ...
def is_on_a_disk(path: str) -> bool: ...
def watch_cpu_quota() -> None: ...
def cpus_allowed() -> float: ...
def cpus_allowed_in(cgroups: object, own_cgroups: object, usable: int) -> float: ...
def physical_cores() -> int: ...
def cpu_name() -> str | None: ...
def clock_name() -> str: ...
def clock_cost_ns() -> float: ...

class Recorder:
    """`Recorder()` records nothing. `Recorder.allocate` makes a recorder that does record."""

    on_news: Callable[[bool, str], object] | None
    """Called with True and a fault of the recording, or with False and why it has no file."""
    description: Any
    """The session's `Description`. The runs of a recorder that has none are not traced."""

    @staticmethod
    def allocate(
        model: ModelSize,
        buffer_events: int,
        sample_every: int,
        slow_runs: int = 0,
        timing_slows_runs: bool = False,
    ) -> Recorder: ...
    @property
    def block_bytes(self) -> int: ...
    def store_in(self, folder: str, budget: int, about: Any, graph_variant: str) -> None: ...
    def set_description(self, about: Any) -> None: ...
    def check_storage(self) -> None: ...
    @property
    def fault(self) -> str | None: ...
    @property
    def hook_count(self) -> int: ...
    def name_inputs(self, names: Iterable[str]) -> None:
        """Add input names. The recorder stores the shapes of only the inputs that were named."""
    def set_may_replay(self, may_replay: bool) -> None:
        """While this is set, a run that calls no operator counts as a replay of a graph."""
    def pause(self) -> None: ...
    def resume(self) -> None: ...
    def clear(self) -> None: ...
    def snapshots(self, since: int = 0, status_only: bool = False) -> list[Copy]:
        """A snapshot of each block that the session has written to. There is usually one."""
    def record(
        self,
        function: Callable[..., _Result],
        arguments: tuple[Any, ...],
        inputs: object,
        is_launch_only: bool = False,
    ) -> _Result:
        """Record a call whose operators execute on this thread."""
    def begin_elsewhere(self, inputs: object, key: int, is_launch_only: bool = False) -> PendingRun:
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

class TensorMemory: ...

class TfliteTensors:
    """Copies arrays into and out of one subgraph's tensors."""

    def __init__(self, wrapper: Any, subgraph: int, memory: TensorMemory | None = None) -> None: ...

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
    def __init__(
        self, recorder: Recorder, lanes: Any, times_layers: bool, scratch_bytes: int = 0
    ) -> None: ...

class SessionCore:
    def run(
        self, inputs: Mapping[str, Any] | Any, *, outputs: Iterable[str] | None = None
    ) -> dict[str, Any]: ...

def attach_runner(session: SessionCore, runner: Runner, rules: Any) -> None: ...
def detach_runner(session: SessionCore) -> None: ...
def record_on_other_threads(
    recorder: Recorder,
    function: Callable[[], _Result],
    inputs: object,
    key: int,
    is_launch_only: bool,
) -> _Result: ...

class ObjectTable:
    """Maps objects to values by identity. An entry goes when its key is freed."""

    on_free: Callable[[Any], object] | None
    """Called with the value of each entry that has gone."""

    def __len__(self) -> int: ...
    def __setitem__(self, key: object, value: object) -> None: ...
    def get(self, key: object) -> Any: ...
    def keys(self) -> list[Any]:
        """The keys, oldest first."""

class Shortcut(IntEnum):
    NONE = 0
    RUN = 1
    SET_TENSOR = 2
    GET_TENSOR = 3

class Call:
    """A call of a runtime's method that has not been made yet. Positions do not count `self`."""

    wrapping: Any
    owner: Any
    keywords: dict[str, Any]
    def __call__(self) -> Any: ...
    def get(self, position: int, name: str) -> Any:
        """Return an argument, or None if it was not given."""
    def set(self, position: int, name: str, value: object) -> None: ...

def new_method(
    wrapping: object,
    home: type,
    name: str,
    stock: object,
    handler: Callable[[Any, Call], Any] | None,
    objects: ObjectTable | None,
    inner_name: str | None = None,
    shortcut: int = ...,
    helpers: tuple[tuple[str, object], ...] = (),
    overrides: bool = False,
) -> Any:
    """Return a method for the class `home`, which looks like the function `stock`.

    It calls `handler` for the objects that are in `objects`, or for all if that is None. It takes
    the shortcut instead if the object's `helpers` are still the given functions.
    """

def retire(method: Any) -> None:
    """Make a result of `new_method` pass every call on from now on."""

def unwrapped(function: Any) -> Any:
    """Return the `stock` of a result of `new_method`. Return anything else as it is."""

class RecordedSession:
    attachment: Any
    def allow_shortcut(
        self,
        recorder: Recorder,
        inputs: Iterable[str],
        outputs: list[Any],
        default_options: object,
        provider_failure: type[Exception],
        retry: Callable[..., Any],
    ) -> None:
        """`inputs` are the names that a run must be given, and `outputs` is the session's list.

        After a `provider_failure`, it calls `retry(run, session, failure, *arguments)`.
        """

class RecordedInterpreter:
    attachment: Any
    memory: TensorMemory | None
    inner: Callable[[], object]
    start_recording: Callable[[Any], None] | None
    """Set until recording has started. It is given the interpreter."""

    def record_to(self, recorder: Recorder, inner: object, inputs: dict[str, int]) -> None: ...
    def record_invoke(self, call: Call) -> Any: ...

class OnnxRuntimeLayout:
    offsets: dict[str, int]
    @staticmethod
    def learn(
        first_canary: object,
        second_canary: object,
        run_first: Callable[[Any], object],
        run_options: object,
    ) -> OnnxRuntimeLayout: ...
    def judge_canary(self, recorder: Recorder) -> None:
        """See native/onnxruntime/canary.h."""
    def run_key(self, run_options: object) -> int:
        """Return the key for `Recorder.begin_elsewhere`. `run_options` must be a RunOptions."""

class OnnxRuntimeKernels:
    def __init__(
        self,
        layout: OnnxRuntimeLayout,
        session: object,
        path: bytes | None = None,
        content: bytes | None = None,
    ) -> None:
        """The kernels get their sources from the model, which is at `path` or is `content`."""
    def model_size(self) -> ModelSize: ...
    def providers(self) -> set[str]:
        """Return the providers that have at least one node."""
    def attach(self, recorder: Recorder, results: Iterable[str] = ()) -> None: ...
    def detach(self) -> None: ...
    def set_attached(self, attached: bool) -> None:
        """Bypass the attached hooks, or restore them, without creating them again."""

def is_preloaded() -> bool:
    """Whether this process has the library of `opscope run --embedded`."""

def watch_xnnpack_in(folder: str) -> int:
    """See native/tflite/xnnpack_entry.h."""

class TfliteHook:
    @property
    def library(self) -> int:
        """Tells through which copy of XNNPACK the hook has entered. It is 0 if through none."""

    def enter_during(self, function: Callable[[], Any]) -> Any:
        """Call `function`, and enter the subgraphs in which a watched XNNPACK makes partitions."""

    def find_tensor(self, tensor: int, name: str) -> tuple[int, list[int]] | None:
        """Return the subgraph that has this tensor, and the tensor's declared shape."""

    def delegate_addresses(self) -> tuple[int, int]: ...
    def model_size(self) -> ModelSize: ...
    def start(self, recorder: Recorder, layout: dict[str, int] | None) -> None: ...
    def start_learning(self, recorder: Recorder) -> None: ...
    def learnt_layout(self) -> dict[str, int]: ...
    def memory_holding(self, tensor: int, data: int, dtypes: dict[int, Any]) -> TensorMemory | None:
        """Return the memory of the subgraph that has `tensor` at the address `data`, if any.

        It copies only the tensors that `dtypes` names.
        """

    def note_result(self, subgraph: int, tensor: int) -> None: ...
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
    def set_arena_bytes(self, size: int) -> None: ...
    def direct_tensors(
        self, input_function: int, inputs: list[Any], output_function: int, outputs: list[Any]
    ) -> TfliteTensors:
        """Return a TfliteTensors that copies with memcpy.

        `inputs` and `outputs` hold the details that the wrapper gives for each tensor.
        """
    def set_attached(self, attached: bool) -> None: ...

def peak_flops() -> tuple[float, float]:
    """Measure one thread's float32 and int8 operations a second. Zero if there is no such loop."""
