"""Writing a file so that a reader, or a crash, finds either the old one or all of the new."""

import os
import stat
from pathlib import Path

from opscope._errors import OpscopeError, reason_of


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    try:
        _write(Path(path), content)
    except (OSError, ValueError) as error:
        raise OpscopeError(
            f"cannot write {os.fspath(path)}: {reason_of(error)}; "
            "give a file's name in a folder that exists, is writable and has room"
        ) from error


def _write(path: Path, content: bytes) -> None:
    try:
        old_mode = path.stat().st_mode
    except FileNotFoundError:
        old_mode = None
    if old_mode is None or stat.S_ISREG(old_mode):
        _replace(path.resolve(), content, old_mode)
    else:
        path.write_bytes(content)  # renaming over a pipe or a device would destroy it


def _replace(target: Path, content: bytes, old_mode: int | None) -> None:
    # Not tempfile's: it makes files private, and the umask cannot be read without changing it.
    temporary = target.with_name(f".opscope-{os.urandom(8).hex()}.tmp")
    try:
        with temporary.open("xb") as file:
            if old_mode is not None:
                temporary.chmod(stat.S_IMODE(old_mode))
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise
