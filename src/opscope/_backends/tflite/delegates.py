"""Wraps our hook as delegates, which is the form in which an Interpreter accepts it."""

import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from opscope import _native


@dataclass(frozen=True)
class _Delegate:
    # The interpreter keeps its delegates alive, and this reference then keeps the hook alive.
    hook: "_native.TfliteHook"
    address: int

    def _get_native_delegate_pointer(self) -> int:
        return self.address


def with_hook(hook: "_native.TfliteHook", theirs: Iterable[Any] | None) -> list[Any]:
    before, after = (_Delegate(hook, address) for address in hook.delegate_addresses())
    return [before, *theirs, after] if theirs else [after]


def libraries_of(interpreter: Any) -> list[str]:
    """Return the name of the library behind each of the application's delegates."""
    return [
        str(getattr(getattr(each, "_library", None), "_name", type(each).__name__))
        for each in getattr(interpreter, "_delegates", ())
        if not isinstance(each, _Delegate)
    ]


def keep_alive(needed: object, interpreter: Any) -> None:
    """Keep `needed` alive for as long as the interpreter's C++ object lives.

    A Python Interpreter releases its delegates when it is freed, even if a tensor view or a
    signature runner still holds the C++ object.
    """
    if needed:
        weakref.finalize(interpreter._interpreter, id, needed).atexit = False
