"""Gives our hook to an interpreter, which accepts it in the form of two delegates."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from opscope import _native

# A Python Interpreter releases its delegates when it is freed, even if a tensor view or a signature
# runner still holds the C++ interpreter. This keeps them for as long as the C++ interpreter lives.
_kept_alive = _native.ObjectTable()


@dataclass(frozen=True)
class _Delegate:
    # The interpreter keeps its delegates alive, and this reference then keeps the hook alive.
    hook: "_native.TfliteHook"
    address: int

    def _get_native_delegate_pointer(self) -> int:
        return self.address


def with_hook_first(hook: "_native.TfliteHook", theirs: Iterable[Any]) -> list[Any]:
    """Let the hook see the nodes before the application's delegates replace them."""
    return [_Delegate(hook, hook.delegate_addresses()[0]), *theirs]


def apply_hook(hook: "_native.TfliteHook", inner: Any) -> None:
    """Apply the hook to a C++ interpreter. The application's delegates must have been applied."""
    keep_alive(hook, inner)
    inner.ModifyGraphWithDelegate(hook.delegate_addresses()[1])


def libraries_of(delegates: Iterable[Any]) -> list[str]:
    """Return the name of the library behind each of the application's delegates."""
    return [
        str(getattr(getattr(each, "_library", None), "_name", type(each).__name__))
        for each in delegates
        if not isinstance(each, _Delegate)
    ]


def has_delegated_nodes(inner: Any) -> bool:
    """A delegate's node is added after the model's own. XNNPACK's come later, with the tensors."""
    count = inner.NumNodes()
    return bool(count and inner.NodeName(count - 1) == "DELEGATE")


def keep_alive(needed: object, inner: Any) -> None:
    _kept_alive[inner] = needed, _kept_alive.get(inner)
