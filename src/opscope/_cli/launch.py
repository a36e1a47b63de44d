"""Starts the command of `opscope run`.

This process replaces itself with the command, through `exec`. So the command keeps the pid,
signals, terminal and file descriptors, and its exit status goes straight to the caller. Nothing has
to be forwarded. Recording starts in _bootstrap/sitecustomize.py, and with `--embedded` also in
native/preload.

Every start of the program waits for this module, so it does without pathlib, contextlib and
signal, which are slow to import.
"""

import _signal  # type: ignore[import-not-found]
import os

from opscope._cli.run_watcher import start_watcher
from opscope._errors import UsageError

# This folder goes on PYTHONPATH. It holds only the startup code, so the program sees none of the
# packages in our environment.
BOOTSTRAP = os.path.join(os.path.dirname(os.path.dirname(os.path.realpath(__file__))), "_bootstrap")


def launch(output: str, command: list[str], embedded: bool) -> None:
    """Become the command, or raise."""
    if not command or not command[0]:
        raise UsageError("give a command to record: opscope run -o DIR -- COMMAND...")
    folder = _writable_folder(output)
    environment = _given_environment()
    paths = [BOOTSTRAP, environment.get("PYTHONPATH")]
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    environment["OPSCOPE_DIRECTORY"] = folder
    if embedded:
        from opscope._cli.embedded_library import preloading_variables

        environment |= preloading_variables(environment)
    address, call_off = start_watcher(folder, embedded)
    try:
        environment["OPSCOPE_RUN_WATCHER"] = f"{os.getpid()}:{address}"
        for ignored_by_python in (_signal.SIGPIPE, _signal.SIGXFSZ):
            _signal.signal(ignored_by_python, _signal.SIG_DFL)
        os.execvpe(command[0], command, environment)
    except OSError as error:
        raise UsageError(
            f"cannot run {command[0]!r}: {error.strerror}. "
            "Name a program that a shell could run, as in `-- python app.py`"
        ) from error
    finally:
        os.write(call_off, b"!")


def _writable_folder(name: str) -> str:
    """Check that the folder is writable or can be created, and return its absolute path.

    The folder is not created here, because the workers may run as another user.
    """
    existing = folder = (name if os.path.isabs(name) else os.path.join(os.getcwd(), name)).rstrip(
        "/"
    ) or "/"
    while not os.path.lexists(existing):
        existing = os.path.dirname(existing)
    if not (name and os.path.isdir(existing) and os.access(existing, os.W_OK | os.X_OK)):
        raise UsageError(
            f"cannot record to {name!r}: name a folder that you may write to or create"
        )
    return folder


def _given_environment() -> dict[str, str]:
    """Return the environment that this process was started with.

    `os.environ` can differ from it, because Python adds LC_CTYPE in the C locale.
    """
    with open("/proc/self/environ", "rb") as file:
        entries = os.fsdecode(file.read()).split("\0")
    pairs = (entry.partition("=") for entry in entries)
    return {name: value for name, _, value in pairs if name}
