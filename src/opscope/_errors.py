"""The errors that opscope raises."""


class OpscopeError(Exception):
    """The base of opscope's own errors. The message names the cause and how to fix it."""


class UsageError(OpscopeError, ValueError):
    """A bad argument, option or input, which the caller can correct."""


class NotRecordedError(OpscopeError, AttributeError):
    """`.profile` or `.recorder` was asked of a runtime's object that is not recorded."""


class DamagedFileError(OpscopeError):
    """A file in a recording folder is damaged, is of another kind, or has a newer format."""


class MissingRuntimeError(OpscopeError, ImportError):
    """A runtime that is not installed, or cannot be imported."""


def reason_of(error: Exception) -> str:
    """Return the cause of an error, for a message that already names the file.

    For an OSError, the result leaves out the error number and the path.
    """
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
