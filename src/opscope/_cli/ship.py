"""`opscope ship DIR --to URI`"""

import argparse
import contextlib
import gc
import hashlib
import os
import signal
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from opscope._cli.following import folder_to_follow
from opscope._cli.messages import print_message
from opscope._cli.numbers import number
from opscope._errors import MissingRuntimeError, OpscopeError, UsageError
from opscope._folder.reader import is_save
from opscope._words import printable

HELP = "write a recording folder's runs to a folder or an object store, as Parquet tables"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="DIR", help="a recording folder, which need not exist yet")
    add("--to", required=True, metavar="URI", help="a folder, or a URI such as s3://bucket/prefix")
    add("--once", action="store_true", help="ship what is there now, and exit")
    add(
        "--interval",
        type=number(float, 0.1, "a number of seconds from 0.1 up"),
        default=300,
        metavar="SECONDS",
        help="the time between uploads (default: %(default)s)",
    )
    add(
        "--spool",
        metavar="DIR",
        help="where rows wait for their upload, with a note of what has been shipped "
        "(default: a folder in ~/.local/state/opscope)",
    )
    add(
        "--prune",
        action="store_true",
        help="delete the files of ended sessions from the recording folder, once they are stored",
    )


def run(args: argparse.Namespace) -> int:
    if sys.platform != "linux":
        raise UsageError("`opscope ship` needs Linux, as recording to a folder does")
    if is_save(args.folder):
        raise UsageError(f"{args.folder!r} is a save; `opscope ship` reads only a recording folder")
    with _stop_request() as is_stopped:
        return _ship(args, is_stopped)


def _ship(args: argparse.Namespace, is_stopped: Callable[[], bool]) -> int:
    import resource

    # pyarrow's own allocator would keep tens of MiB that an upload has freed.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    try:
        from opscope._ship.shipper import Shipper
        from opscope._ship.spool import Spool
        from opscope._ship.store import Store
    except ImportError as error:
        raise MissingRuntimeError(
            f"`opscope ship` needs pyarrow ({error}); install opscope's `parquet` extra or "
            "pyarrow itself"
        ) from error

    # Each file of the folder stays open.
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    folder, store = folder_to_follow(args.folder), Store(args.to)
    with contextlib.closing(Spool(_spool_folder(args.spool, folder))) as spool:
        shipper = Shipper(folder, spool, store, prune=args.prune, tell=_tell, warn=print_message)
        with contextlib.closing(shipper):
            _tell(f"Shipping {folder} to {store.name}, through the spool in {spool.folder}")
            if not args.once:
                gc.freeze()  # So that no collection walks through the imported modules again.
                shipper.run(args.interval, is_stopped)
            problem = shipper.finish()
    if problem and args.once:
        raise OpscopeError(problem)
    return 0


def _spool_folder(given: str | None, folder: Path) -> Path:
    if given == "":
        raise UsageError("--spool is empty: give a folder")
    if given is not None:
        return Path(given)
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")  # noqa: PTH111
    if not Path(state).is_absolute():
        raise UsageError("there is no home folder for the spool: give one with --spool")
    key = hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()[:16]
    return Path(state, "opscope", f"spool-{key}")


@contextlib.contextmanager
def _stop_request() -> Iterator[Callable[[], bool]]:
    """Yield a function that says whether SIGTERM or Ctrl-C has asked the shipper to finish."""
    received: list[int] = []

    def note(number: int, frame: object) -> None:
        if received and number == signal.SIGINT:
            os._exit(128 + number)  # The spool is safe at any moment, and an upload may hang.
        received.append(number)

    before = {each: signal.signal(each, note) for each in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield lambda: bool(received)
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)


def _tell(message: str) -> None:
    print(printable(message), flush=True)
