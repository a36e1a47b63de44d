"""`Capture`: one session's recorder, together with the session's description.

The code that reads a recording is imported only when a snapshot is taken. Most processes never
take one.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

from opscope import _native
from opscope._arguments import is_whole
from opscope._capture.settings import Settings
from opscope._descriptors import Backend
from opscope._errors import UsageError
from opscope._log import logger
from opscope._native import Recorder
from opscope._profile.dimensions import Dimensions
from opscope._profile.model_info import Environment, ModelInfo, RuntimeOptions, UnusedProviders

if TYPE_CHECKING:
    from opscope._api.profile import Profile

_EMPTY: Mapping[str, Any] = MappingProxyType({})
_MAX_UNUSED, _MAX_NAME_LENGTH = 6, 60

_checked_folders: set[str] = set()


class SessionInfo(NamedTuple):
    """The model and the runtime that a session records."""

    model: ModelInfo
    backend: Backend
    runtime: str | None = None
    runtime_version: str | None = None
    threads: int | None = None
    details: Mapping[str, str | int | None] = _EMPTY  # Added to `environment`.
    # What decides the graph, if the operators are not known yet. Variants do not share a file.
    graph_variant: str = ""
    dimensions: Dimensions = _EMPTY
    options: RuntimeOptions = _EMPTY


@dataclass
class Description:
    """What the recorder writes to its file. _block/metadata.py reads the same fields back."""

    model: ModelInfo
    backend: str
    environment: Environment
    capture: str
    capture_reason: str
    sample_every: int
    timed_on: str
    dimensions: Dimensions
    options: RuntimeOptions
    load_ns: int = 0
    unused_providers: UnusedProviders = field(default_factory=dict)


class _Warnings:
    """Logs a recorder's news.

    It must not refer to the Capture. That would create a reference cycle, and the session would
    then keep its file until the garbage collector runs.
    """

    def __init__(self, name: str, folder: str | None) -> None:
        self._model_name, self._folder = name, folder
        self.shows_faults = True
        self.has_file = folder is not None

    def __call__(self, is_fault: bool, text: str) -> None:
        if not is_fault:
            self.has_file = False
            message = "%r is recorded in memory only, not in %r: %s"
            logger.warning(message, self._model_name, self._folder, text)
        elif self.shows_faults:
            logger.warning("%r is recorded in part: %s", self._model_name, text)


def _warn_if_on_a_disk(folder: str) -> None:
    if folder not in _checked_folders:
        _checked_folders.add(folder)
        if _native.is_on_a_disk(folder):
            logger.warning(
                "the recording folder %r is on a disk: a stall of the disk can stall a run, and "
                "the steady writing wears flash memory. Use a memory-backed one, as under /dev/shm",
                folder,
            )


class RecorderControls:
    """A session's `.recorder`."""

    __slots__ = ("_recorder",)

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    def pause(self) -> None:
        """Stop recording. Runs that begin from now on are not recorded at all."""
        self._recorder.pause()

    def resume(self) -> None:
        """Undo `pause`."""
        self._recorder.resume()

    def clear(self) -> None:
        """Forget the runs, totals and histograms so far."""
        self._recorder.clear()


class Capture:
    def __init__(
        self,
        session_info: SessionInfo,
        machine: Environment,
        settings: Settings,
        recorder: Recorder,
        level: str,
        reason: str,
    ) -> None:
        self.recorder = recorder
        self.controls = RecorderControls(recorder)
        runtime = {
            "runtime": session_info.runtime,
            "runtime_version": session_info.runtime_version,
            "threads": session_info.threads,
            **session_info.details,
        }
        self.description = Description(
            model=session_info.model,
            backend=session_info.backend.name,
            environment={**machine, **runtime},
            capture=level,
            capture_reason=reason,
            sample_every=settings.sample_every,
            timed_on=session_info.backend.timed_on,
            dimensions=session_info.dimensions,
            options=dict(session_info.options),
        )
        recorder.description = self.description
        folder = None if level == "off" else settings.directory
        recorder.on_news = self._warnings = _Warnings(session_info.model.name, folder)
        if folder is not None:
            recorder.store_in(
                folder, settings.folder_bytes, self.description, session_info.graph_variant
            )
            if self._warnings.has_file:
                _warn_if_on_a_disk(folder)

    @property
    def model(self) -> ModelInfo:
        return self.description.model

    @property
    def level(self) -> str:
        return self.description.capture

    def note(self, load_ns: int = 0, inputs: Iterable[str] = ()) -> None:
        """Add `load_ns` to the load time, and add `inputs` to those whose shapes are recorded."""
        self.recorder.name_inputs(inputs)
        if load_ns:
            self.description.load_ns += load_ns
            self.recorder.set_description(self.description)

    def note_unused_providers(self, unused: UnusedProviders) -> None:
        """Replace the list. The names come from the application, and the file has little room."""
        short = {name[:_MAX_NAME_LENGTH]: unused[name] for name in list(unused)[:_MAX_UNUSED]}
        if short != self.description.unused_providers:
            self.description.unused_providers = short
            self.recorder.set_description(self.description)

    def fall_back_to_runs(self, cause: Exception) -> None:
        """Drop to the level `runs`, because the model was rebuilt and could not be hooked again."""
        reason = f"the rebuilt model could not be hooked: {cause}"
        self.description.capture, self.description.capture_reason = "runs", reason
        self.recorder.set_description(self.description)
        self.recorder.set_may_replay(False)
        self._warnings.shows_faults = False
        logger.warning("only whole runs of %r are recorded: %s", self.model.name, reason)

    def profile(self, since: int | None = None) -> "Profile":
        """Return what this session has recorded so far.

        `Recorder.snapshots` copies the block into columns (native/reader/snapshot.h). `Snapshot`
        (_block/snapshot.py) turns those columns into a ProfileData.
        """
        from opscope._api.profile import Profile
        from opscope._block.metadata import Metadata
        from opscope._block.snapshot import Snapshot
        from opscope._profile.merge import add_up

        if since is not None and not (is_whole(since) and 0 <= since < 1 << 63):
            raise UsageError(f"since must be the id of a run, not {since!r}")
        self.recorder.check_storage()
        metadata = Metadata(**vars(self.description))
        copies = self.recorder.snapshots(since or 0)
        return Profile(add_up([Snapshot(copy).profile(metadata) for copy in copies]))
