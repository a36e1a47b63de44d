"""A file that is being read. It is read only once, from start to end, because it may be a pipe."""

import itertools
import os
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import BinaryIO

import webencodings

from opscope._errors import OpscopeError
from opscope._log import logger
from opscope._words import printable

Progress = Callable[[int, int], None]
"""A callback that gets the bytes read so far and the file's size. A pipe's size is 0."""

_HEAD_BYTES = 64 << 10
_CHUNK_BYTES = 4 << 20


class Source:
    """`head` and `chunks` give the file's text in UTF-8. `raw_head` is for binary files."""

    def __init__(self, name: str, file: BinaryIO, progress: Progress | None = None) -> None:
        self.name = name
        self.raw_head = file.read(_HEAD_BYTES)
        self._file = file
        self._size = os.fstat(file.fileno()).st_size
        self._done = 0
        self._progress = progress
        # A byte that is not valid UTF-8 passes through as it is.
        texts, _ = webencodings.iter_decode(
            self._chunks_with_progress(), "utf-8", "surrogateescape"
        )
        self._rest: Iterator[bytes] = (text.encode(errors="surrogateescape") for text in texts)
        self.head = next(self._rest, b"")

    @property
    def file_name(self) -> str:
        return PurePath(self.name).name

    def _chunks_with_progress(self) -> Iterator[bytes]:
        chunk = self.raw_head
        while chunk:
            self._done += len(chunk)
            yield chunk
            if self._progress:
                self._progress(self._done, self._size)
            chunk = self._file.read(_CHUNK_BYTES)

    def raw_chunks(self) -> Iterator[bytes]:
        """Yield the file's bytes as they are. Nothing but the head may have been read."""
        yield self.raw_head
        yield from iter(lambda: self._file.read(_CHUNK_BYTES), b"")

    def peek(self, limit: int) -> bytes:
        """Return the whole text without using it up, or only the head if the file is longer."""
        ahead: list[bytes] = []
        while max(self._done, self._size) <= limit and (chunk := next(self._rest, None)):
            ahead.append(chunk)
        self._rest = itertools.chain(ahead, self._rest)
        return b"".join([self.head, *ahead]) if self._done <= limit else self.head

    def chunks(self, limit: int) -> Iterator[bytes]:
        for chunk in itertools.chain([self.head], self._rest):
            if max(self._done, self._size) > limit:
                raise OpscopeError(
                    f"{self.name} is larger than {limit >> 20:,} MiB, the most that opscope reads "
                    "of such a file; profile fewer runs, or record with a smaller buffer_events"
                )
            yield chunk

    def content(self, limit: int) -> bytes:
        return b"".join(self.chunks(limit))

    def damaged(self, problem: object) -> OpscopeError:
        return OpscopeError(f"{self.name} is damaged: {problem}; copy or export it again")

    def warn(self, text: str) -> None:
        logger.warning("%s", printable(f"{self.name} {text}"))


@contextmanager
def open_source(path: str | os.PathLike[str], progress: Progress | None = None) -> Iterator[Source]:
    name = os.fspath(path)
    if "\0" in name:
        raise OpscopeError(f"cannot read {name}: it has a null byte; give the path of a profile")
    try:
        with Path(name).open("rb") as file:
            yield Source(name, file, progress)
    except UnicodeDecodeError as error:
        raise OpscopeError(f"{name} is damaged: {error}; copy or export it again") from error
    except OSError as error:
        raise OpscopeError(
            f"cannot read {name}: {error.strerror}; give the path of a profile"
        ) from error


def plain_name(name: str) -> str:
    """Undo the changes that a web page, a spreadsheet or macOS makes to a copied name."""
    return unicodedata.normalize("NFC", name).replace("\N{NO-BREAK SPACE}", " ").strip(" ")
