"""Deletes the slots that no session holds, once their content has been stored elsewhere."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from opscope import _native
from opscope._folder import files
from opscope._folder.recordings import RecordingContent, read_opened


@contextlib.contextmanager
def pruning(path: Path) -> Iterator[RecordingContent | None]:
    """Yield a slot's final content, and delete the slot if the block ends without an exception.

    The caller must store the content durably inside the block. The slot is locked meanwhile, so no
    session can take it over and add runs that would be lost. A session that starts then makes a
    new slot.

    Yield None, and delete nothing, if a session holds the slot, if the file is gone, or if it is a
    file of opscope 0.2.0, whose workers may be moving it into an archive. Raise one of `UNREADABLE`
    if the file is damaged, or may not be written to.
    """
    with contextlib.ExitStack() as stack:
        content = None
        with contextlib.suppress(FileNotFoundError):
            descriptor = stack.enter_context(files.opened(path, os.O_RDWR))
            # The file may have been replaced between the open and the lock.
            if _native.seize_slot(descriptor) and _is_named(descriptor, path):
                # Through our own descriptor, our lock does not look like a live session's.
                content = read_opened(descriptor, path.name)
        if content is None or content.snapshot.slot_id is None:
            stack.close()
            yield None
            return
        # The caller may hold many slots at once, so this must not keep their content alive.
        handed, content = [content], None
        yield handed.pop()
        path.unlink(missing_ok=True)


def _is_named(descriptor: int, path: Path) -> bool:
    return os.path.samestat(os.fstat(descriptor), path.lstat())
