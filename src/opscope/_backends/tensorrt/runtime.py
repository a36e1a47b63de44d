"""The installed TensorRT, and what it logs."""

import importlib
import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from opscope._descriptors import TENSORRT
from opscope._errors import MissingRuntimeError
from opscope._words import printable

MODULES = {package.module: package.name for package in TENSORRT.packages}
INSTALL = "pip install 'opscope[tensorrt]', or 'opscope[tensorrt-rtx]' for TensorRT-RTX"
_OLDEST_MAJOR = 10
_MAX_QUOTED = 3

_log = logging.getLogger("opscope.tensorrt")
_listeners: dict[int, list[str]] = {}  # The error list of each thread that is in `logged_errors`.


def tensorrt_module() -> Any:
    for name in MODULES:
        try:
            trt = importlib.import_module(name)
        except (ImportError, OSError) as error:
            if isinstance(error, ModuleNotFoundError) and error.name == name:
                continue
            raise MissingRuntimeError(f"{name} cannot be imported ({error}): {INSTALL}") from error
        if not hasattr(trt, "Runtime"):  # This is an unrelated folder with the same name.
            continue
        if name == "tensorrt" and int(trt.__version__.partition(".")[0]) < _OLDEST_MAJOR:
            raise MissingRuntimeError(
                f"TensorRT {trt.__version__} is too old: install {_OLDEST_MAJOR} or later"
            )
        return trt
    raise MissingRuntimeError(f"TensorRT is not installed: {INSTALL}")


def runtime_name(trt: Any) -> str:
    return MODULES[trt.__name__]


def logger_for(trt: Any) -> Any:
    """Return the process's single TensorRT logger.

    TensorRT keeps using the first logger that it is given, but does not keep that logger alive.
    """
    return _loggers.get(trt.ILogger) or _loggers.setdefault(trt.ILogger, _new_logger(trt.ILogger))


_loggers: dict[type, Any] = {}


def _new_logger(base: Any) -> Any:
    class Logger(base):  # type: ignore[misc]
        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(base.ERROR):
                own = _listeners.get(threading.get_ident())
                # An error from one of the builder's own threads may belong to any listener.
                for errors in list(_listeners.values()) if own is None else [own]:
                    errors.append(message)
            level = logging.INFO if int(severity) <= int(base.WARNING) else logging.DEBUG
            _log.log(level, "%s", message)

    return Logger()


@contextmanager
def logged_errors() -> Iterator[list[str]]:
    """Collect the errors that TensorRT logs. A failed TensorRT call returns only False or None."""
    thread = threading.get_ident()
    outer = _listeners.get(thread)
    errors = _listeners[thread] = []
    try:
        yield errors
    finally:
        if outer is None:
            del _listeners[thread]
        else:
            outer += errors
            _listeners[thread] = outer


def quoted(errors: Sequence[str]) -> str:
    """Return the first few distinct errors, on one line."""
    distinct = dict.fromkeys(printable(" ".join(error.split())).rstrip(".") for error in errors)
    return "; ".join(list(distinct)[:_MAX_QUOTED]) or "TensorRT gave no reason"
