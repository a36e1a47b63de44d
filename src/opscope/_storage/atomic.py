"""Atomic writes. A reader finds either the old file or the whole new file, even after a crash."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from opscope._errors import OpscopeError, reason_of


@contextmanager
def replacing(
    target: Path | str, temporary: Path | str, *, mode: int, dir_fd: int | None = None
) -> Iterator[BinaryIO]:
    """Create `temporary`, and rename it to `target` when the block ends. A failure deletes it."""

    def opener(name: str, flags: int) -> int:
        return os.open(name, flags, mode, dir_fd=dir_fd)

    try:
        with open(temporary, "x+b", opener=opener) as file:
            yield file
        os.replace(temporary, target, src_dir_fd=dir_fd, dst_dir_fd=dir_fd)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary, dir_fd=dir_fd)
        raise


def sync(file: BinaryIO) -> None:
    """Wait until the content is on the disk. Call it before the rename, to survive a power cut."""
    file.flush()
    os.fsync(file.fileno())


def sync_folder_of(path: str | os.PathLike[str]) -> None:
    """Wait until the file's name is on the disk too. Call it before deleting any other copy."""
    descriptor = os.open(Path(path).resolve().parent, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_atomically(path: str | os.PathLike[str], chunks: Iterable[bytes]) -> None:
    """Write a file that the user named. A replaced file keeps its permissions."""
    try:
        old_mode = Path(path).stat().st_mode
    except FileNotFoundError:
        old_mode = None
    except (OSError, ValueError) as error:  # ValueError is for a name with a null byte.
        raise _cannot_write(path, error) from error
    try:
        _write(Path(path), chunks, old_mode)
    except OSError as error:
        raise _cannot_write(path, error) from error


def _write(path: Path, chunks: Iterable[bytes], old_mode: int | None) -> None:
    if old_mode is not None and not stat.S_ISREG(old_mode):
        with path.open("wb") as stream:  # Renaming over a pipe or a device would destroy it.
            stream.writelines(chunks)
        return
    target = path.resolve()
    # The tempfile module makes private files, but this one must follow the umask.
    temporary = target.with_name(f".opscope-{os.urandom(8).hex()}.tmp")
    with replacing(target, temporary, mode=0o666) as file:
        if old_mode is not None:
            temporary.chmod(stat.S_IMODE(old_mode))
        file.writelines(chunks)
        sync(file)


def _cannot_write(path: str | os.PathLike[str], error: Exception) -> OpscopeError:
    return OpscopeError(
        f"cannot write {os.fspath(path)}: {reason_of(error)}; "
        "give a file's name in a folder that exists, is writable and has room"
    )
