"""The spool: rows that wait for their upload, in one SQLite database.

Three steps give each row to the store once, wherever the shipper is killed:

1. `add` stores rows and their slot's progress in one transaction.
2. `seal` decides which rows go into which file, and names the file.
3. The file is uploaded, and only then `remove` drops its rows. An upload that is repeated writes
   the same rows under the same name.
"""

import contextlib
import itertools
import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec
import pyarrow as pa

from opscope._errors import OpscopeError, reason_of
from opscope._ship.progress import Progress
from opscope._ship.tables import Rows

VERSION = 1
MAX_BYTES = 256 << 20
_FILE_BYTES = 16 << 20  # Of spooled rows. A file is built in memory.
_MAX_GONE_SLOTS = 1000  # The progress of a slot whose file is gone is kept, as it may come back.
_TABLES = f"""
    BEGIN;
    CREATE TABLE slots (slot TEXT PRIMARY KEY, progress BLOB NOT NULL);
    -- `content` is a stream of Arrow's IPC format, compressed with Zstandard from `bytes` bytes.
    CREATE TABLE batches (
        id INTEGER PRIMARY KEY AUTOINCREMENT, folder TEXT NOT NULL, bytes INTEGER NOT NULL,
        content BLOB NOT NULL
    );
    CREATE INDEX batches_by_folder ON batches (folder, id);
    -- A file has its folder's batches from `first` to `last`.
    CREATE TABLE files (folder TEXT NOT NULL, name TEXT PRIMARY KEY, first INTEGER, last INTEGER);
    PRAGMA user_version = {VERSION};
    COMMIT;
"""
_OF_FILE = "FROM batches WHERE folder = ? AND id BETWEEN ? AND ?"


class SpoolError(OpscopeError):
    """The spool cannot be read or written."""


@dataclass(frozen=True)
class SealedFile:
    folder: str
    name: str
    first: int
    last: int


class Spool:
    """Its methods may be called from several threads. Only one process can have it open."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._lock = threading.Lock()
        self._bytes: int = 0
        path = folder / "spool.sqlite"
        with self._translating():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
            self._database = sqlite3.connect(path, timeout=1, check_same_thread=False)
        try:
            self._prepare()
        except BaseException:
            self.close()
            raise
        room = shutil.disk_usage(folder).free + path.stat().st_size
        self.max_bytes = min(MAX_BYTES, room // 2)

    def _prepare(self) -> None:
        with self._transaction() as database:
            database.executescript("""
                PRAGMA locking_mode = EXCLUSIVE; PRAGMA auto_vacuum = FULL;
                PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
                PRAGMA secure_delete = OFF; PRAGMA journal_size_limit = 4194304;
                BEGIN EXCLUSIVE; COMMIT;
            """)
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > VERSION:
                raise SpoolError(
                    f"the spool in {self.folder} is of format {version}, "
                    "which needs a newer opscope"
                )
            if not version:
                database.executescript(_TABLES)

    def close(self) -> None:
        with self._lock:
            self._database.close()

    @contextlib.contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, msgspec.DecodeError) as error:
            reason = reason_of(error).replace("database is locked", "another shipper is using it")
            raise SpoolError(f"cannot use the spool in {self.folder}: {reason}") from error

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._translating():
            with self._database as database:
                yield database
            pages, size = (
                database.execute(f"PRAGMA page_{x}").fetchone()[0] for x in ("count", "size")
            )
            self._bytes = pages * size

    def share_used(self) -> float:
        return self._bytes / max(self.max_bytes, 1)

    def progress(self, slot_id: str) -> Progress:
        with self._transaction() as database:
            row = database.execute(
                "SELECT progress FROM slots WHERE slot = ?", [slot_id]
            ).fetchone()
            return msgspec.json.decode(row[0], type=Progress) if row else Progress()

    def add(self, slot_id: str, progress: Progress, rows: Iterable[Rows]) -> None:
        batches = [(each.folder, *_packed(each.batch)) for each in rows]
        with self._transaction() as database:
            database.executemany("INSERT INTO batches VALUES (NULL, ?, ?, ?)", batches)
            database.execute(
                "REPLACE INTO slots VALUES (?, ?)", [slot_id, msgspec.json.encode(progress)]
            )

    def forget_others(self, slot_ids: Collection[str]) -> None:
        """Drop the progress of the slots that have been gone for longest."""
        with self._transaction() as database:
            known = database.execute("SELECT slot FROM slots ORDER BY rowid").fetchall()
            gone = [row for row in known if row[0] not in slot_ids]
            database.executemany("DELETE FROM slots WHERE slot = ?", gone[:-_MAX_GONE_SLOTS])

    def seal(self) -> None:
        """Give all rows that have no file yet to new files."""
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        with self._transaction() as database:
            batches = database.execute(
                "SELECT folder, id, length(content) FROM batches "
                "WHERE id > (SELECT coalesce(max(last), 0) FROM files) ORDER BY folder, id"
            ).fetchall()
            for folder, of_folder in itertools.groupby(batches, lambda batch: batch[0]):
                files: dict[int, list[int]] = {}
                before = 0
                for _, number, size in of_folder:
                    files.setdefault(before // _FILE_BYTES, []).append(number)
                    before += size
                for numbers in files.values():
                    name = f"{stamp}-{os.urandom(8).hex()}.parquet"
                    row = folder, name, numbers[0], numbers[-1]
                    database.execute("INSERT INTO files VALUES (?, ?, ?, ?)", row)

    def sealed_files(self) -> list[SealedFile]:
        """Return the files to upload, oldest first. Their rows and names survive a power cut."""
        with self._transaction() as database:
            database.execute("PRAGMA wal_checkpoint").fetchall()
            rows = database.execute("SELECT folder, name, first, last FROM files ORDER BY first")
            return list(itertools.starmap(SealedFile, rows))

    def batches_of(self, file: SealedFile) -> Iterator[pa.RecordBatch]:
        first = file.first
        while True:
            with self._transaction() as database:
                rows = database.execute(
                    f"SELECT id, bytes, content {_OF_FILE} ORDER BY id LIMIT 16",
                    [file.folder, first, file.last],
                ).fetchall()
            if not rows:
                return
            first = rows[-1][0] + 1
            for _, size, content in rows:
                with self._translating():
                    batch = pa.ipc.open_stream(
                        pa.decompress(content, size, "zstd")
                    ).read_next_batch()
                yield batch

    def remove(self, file: SealedFile) -> None:
        with self._transaction() as database:
            database.execute(f"DELETE {_OF_FILE}", [file.folder, file.first, file.last])
            database.execute("DELETE FROM files WHERE name = ?", [file.name])


def _packed(batch: pa.RecordBatch) -> tuple[int, bytes]:
    # The schema is stored too, so that a later version can upload these rows as they are.
    stream = batch.schema.serialize().to_pybytes() + batch.serialize().to_pybytes()
    return len(stream), pa.compress(stream, "zstd", asbytes=True)
