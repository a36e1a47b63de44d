"""The errors that opscope raises, and the logger that carries its warnings."""

import logging

logger = logging.getLogger("opscope")


class OpscopeError(Exception):
    """The base of opscope's own errors. The message names the cause and the way out."""


class UsageError(OpscopeError, ValueError):
    """An argument, option or input that the caller can put right."""


class DamagedFileError(OpscopeError):
    """A file in a recording folder that is not what its name says, or is of a newer format."""


class MissingRuntimeError(OpscopeError, ImportError):
    """A runtime that is not installed, or cannot be imported."""


def reason_of(error: Exception) -> str:
    """For a message that names the file itself: an OSError's has no number and no path."""
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
