"""`Capture`: one session's recorder, together with the session's metadata and recording file."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from opscope._arguments import is_whole
from opscope._block.metadata import Metadata
from opscope._block.snapshot import Snapshot
from opscope._capture.settings import Settings
from opscope._descriptors import Backend
from opscope._errors import UsageError, logger
from opscope._folder.writer import RecordingFile
from opscope._native import Recorder
from opscope._profile.data import Environment, ModelInfo, ProfileData


@dataclass(frozen=True)
class SessionInfo:
    """The model and the runtime that a session records."""

    model: ModelInfo
    backend: Backend
    runtime: str | None = None
    runtime_version: str | None = None
    threads: int | None = None
    details: Mapping[str, str | int | None] = field(default_factory=dict)  # Added to `environment`.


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
        self.metadata = Metadata(
            model=session_info.model,
            backend=session_info.backend.name,
            environment={**machine, **runtime},
            capture=level,
            capture_reason=reason,
            sample_every=settings.sample_every,
            timed_on=session_info.backend.timed_on,
        )
        # No callback may refer to `self`. That would create a reference cycle, and the Capture
        # would then stay alive until the garbage collector runs.
        name = session_info.model.name
        recorder.on_fault = lambda fault: logger.warning("%r is recorded in part: %s", name, fault)
        self._file = None
        if settings.directory is not None and level != "off":
            self._file = RecordingFile(settings.directory, self.metadata)
            self._file.open(recorder)
            recorder.on_first_run_after_fork = self._file.create_for_this_process

    @property
    def model(self) -> ModelInfo:
        return self.metadata.model

    @property
    def level(self) -> str:
        return self.metadata.capture

    def note(self, load_ns: int = 0, inputs: Iterable[str] = ()) -> None:
        """Add `load_ns` to the load time, and add `inputs` to those whose shapes are recorded."""
        self.recorder.name_inputs(inputs)
        if load_ns or self.recorder.input_names != self.metadata.input_names:
            self.metadata.load_ns += load_ns
            self.metadata.input_names = self.recorder.input_names
            self._publish()

    def fall_back_to_runs(self, cause: Exception) -> None:
        """Drop to the level `runs`, because the model was rebuilt and could not be hooked again."""
        reason = f"the rebuilt model could not be hooked: {cause}"
        self.metadata.capture, self.metadata.capture_reason = "runs", reason
        self._publish()
        self.recorder.on_fault = None
        logger.warning("only whole runs of %r are recorded: %s", self.model.name, reason)

    def _publish(self) -> None:
        if self._file is not None:
            self._file.write_metadata(self.recorder)

    def snapshot(self, since: int | None = None) -> ProfileData:
        """Return what has been recorded so far.

        `Recorder.snapshot` copies the block into columns (native/reader/snapshot.h). `Snapshot`
        (_block/snapshot.py) turns those columns into a ProfileData.
        """
        if since is not None and not (is_whole(since) and 0 <= since < 1 << 63):
            raise UsageError(f"since must be the id of a run, not {since!r}")
        if self._file is not None:
            self._file.warn_if_gone()
        return Snapshot(self.recorder.snapshot(since or 0)).profile(self.metadata.here())
