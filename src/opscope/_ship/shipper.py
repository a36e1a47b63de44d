"""The shipper's loop. It reads the folder in one thread, and uploads in another.

So a store that is slow or down never keeps it from reading a ring in time.
"""

import contextlib
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from opscope._errors import OpscopeError, reason_of
from opscope._folder import files
from opscope._folder.recordings import UNREADABLE
from opscope._ship.follower import SPOOL_SHARE_OF_RUNS, Follower
from opscope._ship.progress import Progress
from opscope._ship.slot_files import FolderClaim, SlotFile
from opscope._ship.spool import Spool, SpoolError
from opscope._ship.store import Store, StoreError
from opscope._ship.upload import upload
from opscope._words import counted

_POLL_S, _LISTING_S, _SLOW_RUNS_S = 0.1, 0.5, 150
_SKIP_S = 5  # For so long, a file that could not be read is left alone.
_REMINDER_S = 60  # A problem that lasts is reported this often.
_FIRST_RETRY_S, _LAST_RETRY_S = 1, 30
_EARLY_UPLOAD_SHARE = 1 / 4  # Of the spool. From there on, an upload does not wait for its time.


class Shipper:
    def __init__(
        self,
        folder: Path,
        spool: Spool,
        store: Store,
        *,
        prune: bool,
        tell: Callable[[str], None],
        warn: Callable[[str], None],
    ) -> None:
        self._folder, self._spool, self._store, self._prune = folder, spool, store, prune
        self._tell, self._warn = tell, warn
        self._claim = FolderClaim(folder)
        self._followers: dict[Path, Follower] = {}
        self._skipped_until: dict[Path, float] = {}
        self._has_seen_a_file = False
        self._missed = Counter[str]()
        self._warned_at: dict[object, float] = {}
        self._folder_problem: str | None = None
        self._spool_problem: str | None = None
        # The slots that may be deleted once all sealed files are stored.
        self._prunable: list[tuple[Follower, Progress]] = []
        # An earlier version may have left rows with fewer columns. They get files of their own.
        spool.seal()

    def close(self) -> None:
        for follower in self._followers.values():
            follower.file.close()
        self._claim.close()

    def run(self, interval_s: float, is_stopped: Callable[[], bool]) -> None:
        """Poll and upload until `is_stopped`. The caller then calls `finish`."""
        list_at, seal_at = 0.0, time.monotonic() + interval_s
        # The first upload is of what an earlier shipper left.
        retry_at: float | None = 0.0
        retry_s = _FIRST_RETRY_S
        uploading: Future[tuple[int, int]] | None = None
        with ThreadPoolExecutor(1) as uploader:
            while not is_stopped():
                now = time.monotonic()
                if now >= list_at:
                    list_at = now + _LISTING_S
                    self._list()
                spool_share = self._poll(min(interval_s / 2, _SLOW_RUNS_S))
                if uploading is not None and uploading.done():
                    try:
                        self._stored(*uploading.result())
                        retry_s = _FIRST_RETRY_S
                    except (StoreError, SpoolError) as error:
                        self._remind("upload", f"{error}. The rows wait in the spool")
                        retry_at, retry_s = now + retry_s, min(2 * retry_s, _LAST_RETRY_S)
                    uploading = None
                is_early = retry_at is None and spool_share >= _EARLY_UPLOAD_SHARE
                if uploading is None and (now >= seal_at or is_early):
                    seal_at, retry_at = now + interval_s, now
                    with self._reporting():
                        self._seal(is_final=False)
                if uploading is None and retry_at is not None and now >= retry_at:
                    uploading, retry_at = uploader.submit(upload, self._spool, self._store), None
                time.sleep(_POLL_S)
            # The upload may take longer than the time that is left, so the last rows come first.
            self._list()
            self._read_all(is_final=True)
        if uploading is not None and uploading.exception() is None:
            self._stored(*uploading.result())

    def finish(self) -> str | None:
        """Ship all that there is, also the open minute. Return what kept it from doing so."""
        self._list()
        if not (self._has_seen_a_file or self._folder_problem):
            self._warn(
                f"{self._folder} holds no recording file. Saves, and the recording folders below "
                "it, are not shipped"
            )
        try:
            while True:
                self._spool_problem = None
                self._seal(is_final=True)
                is_full = self._spool.share_used() >= SPOOL_SHARE_OF_RUNS
                files_stored, rows = upload(self._spool, self._store)
                self._stored(files_stored, rows)
                # Rows that found no room get another turn, if the upload has made some.
                if not (files_stored and (is_full or self._spool_problem)):
                    return self._spool_problem or self._folder_problem
        except StoreError as error:
            raise OpscopeError(
                f"{error}. The rows wait in {self._spool.folder} for the next `opscope ship`"
            ) from None
        finally:
            self._report_missed()

    def _list(self) -> None:
        try:
            self._claim.renew()
            paths = files.listed(self._folder, "")
            self._folder_problem = None
        except OSError as error:
            paths = []
            self._folder_problem = f"cannot read {self._folder}: {reason_of(error)}"
        for path, follower in list(self._followers.items()):
            if not follower.file.has_its_name():
                with self._reporting(path):
                    follower.spool_minutes(with_open=True, is_last=True)
                    follower.spool_slow_runs()
                self._drop(path)
        for path in self._skipped_until.keys() - paths:
            del self._skipped_until[path]
        for path in paths:
            if path in self._followers or time.monotonic() < self._skipped_until.get(path, 0):
                continue
            if path.suffix == files.RECORDING:
                with self._reporting(path), contextlib.ExitStack() as stack:
                    file = stack.enter_context(contextlib.closing(SlotFile(path)))
                    self._followers[path] = Follower(file, self._spool, self._missed)
                    stack.pop_all()
            elif reason := _NOT_SHIPPED.get(path.suffix):
                self._skipped_until[path] = float("inf")
                self._warn(f"{path}: {reason}")
        self._has_seen_a_file |= bool(self._followers or self._skipped_until)

    def _poll(self, slow_runs_s: float) -> float:
        """Spool what is due, and return the share of the spool that is in use."""
        if self._folder_problem:
            self._remind("folder", f"{self._folder_problem}. Waiting for it")
        spool_share = self._spool.share_used()
        if spool_share >= SPOOL_SHARE_OF_RUNS:
            self._remind(
                "full",
                f"the spool in {self._spool.folder} is full, at {self._spool.max_bytes >> 20} MiB. "
                "Runs are missed until the store takes its rows",
            )
        for path, follower in list(self._followers.items()):
            with self._reporting(path):
                follower.poll(spool_share)
        # Finding causes takes a while, so only one slot has its turn.
        waiting = min(self._followers.values(), key=lambda x: x.slow_runs_read_at, default=None)
        if waiting and time.monotonic() - waiting.slow_runs_read_at >= slow_runs_s:
            with self._reporting(waiting.file.path):
                waiting.spool_slow_runs()
        if any(self._missed.values()) and self._is_time_for("missed"):
            self._report_missed()
        return spool_share

    def _read_all(self, *, is_final: bool) -> list[tuple[Follower, Progress]]:
        """Spool what is new in each slot. Return the ended slots that are now spooled whole."""
        ended = []
        for path, follower in list(self._followers.items()):
            with self._reporting(path):
                is_ended = self._prune and follower.is_ended()
                is_whole = follower.spool_minutes(with_open=is_final or is_ended)
                if (is_final or is_ended) and follower.spool_slow_runs() and is_whole and is_ended:
                    ended.append((follower, self._spool.progress(follower.slot_id)))
        return ended

    def _seal(self, *, is_final: bool) -> None:
        ended = self._read_all(is_final=is_final)
        self._spool.forget_others({follower.slot_id for follower in self._followers.values()})
        self._spool.seal()
        self._prunable = ended

    def _stored(self, file_count: int, row_count: int) -> None:
        if file_count:
            self._tell(f"Stored {counted(row_count, 'row')} in {counted(file_count, 'file')}")
        self._warned_at.pop("upload", None)
        for follower, progress in self._prunable:
            try:
                follower.prune(progress)
            except UNREADABLE as error:
                self._remind("prune", f"cannot prune {follower.file.path}: {reason_of(error)}")
        self._prunable = []

    def _drop(self, path: Path) -> None:
        if follower := self._followers.pop(path, None):
            follower.file.close()

    @contextlib.contextmanager
    def _reporting(self, path: Path | None = None) -> Iterator[None]:
        """Go on after a failure. Progress was not stored, so the next try reads the same again."""
        try:
            yield
        except SpoolError as error:
            self._spool_problem = str(error)
            self._remind("spool", str(error))
        except FileNotFoundError:
            pass  # It was deleted after it was listed.
        except UNREADABLE as error:
            if path is None:
                raise
            if path not in self._skipped_until:
                self._warn(f"{path} is skipped: {reason_of(error)}")
            self._skipped_until[path] = time.monotonic() + _SKIP_S
            self._drop(path)

    def _is_time_for(self, topic: str) -> bool:
        if time.monotonic() < self._warned_at.get(topic, -_REMINDER_S) + _REMINDER_S:
            return False
        self._warned_at[topic] = time.monotonic()
        return True

    def _remind(self, topic: str, message: str) -> None:
        if self._is_time_for(topic):
            self._warn(message)

    def _report_missed(self) -> None:
        for model, count in (+self._missed).items():
            self._warn(
                f"missed {counted(count, 'run')} of {model!r}, which left the ring before they "
                "were read. The table `minutes` still counts them"
            )
        self._missed.clear()


_NOT_SHIPPED = {
    files.ARCHIVE: "an archive of opscope 0.2.0 is not shipped; `opscope save` keeps it",
    files.MISSING: "a session could not get a slot, so its runs are not shipped",
}
