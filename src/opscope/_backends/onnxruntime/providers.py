"""What a session's execution providers mean for its recording."""

from collections.abc import Collection, Sequence
from typing import Any

from opscope._descriptors import ONNXRUNTIME
from opscope._interruptions import failures
from opscope._profile.model_info import WhyUnused

# Every build lists these as available, so programs ask for them without expecting anything.
_ALWAYS_THERE = ("CPUExecutionProvider", "AzureExecutionProvider")
# These wait for their stream at the end of a run, unless the run has the option `_NO_WAIT`.
_WAITING = ("CUDAExecutionProvider", "TensorrtExecutionProvider")
_NO_WAIT = "disable_synchronize_execution_providers"


def names_in(providers: object) -> list[str]:
    """Return the names in the runtime's argument `providers`, where each may come with options."""
    if not isinstance(providers, list | tuple):
        return []
    names = (each[0] if isinstance(each, tuple) and each else each for each in providers)
    return [name for name in names if isinstance(name, str)]


def unused_providers(
    asked: Sequence[str], loaded: Sequence[str], with_nodes: Collection[str] | None
) -> dict[str, WhyUnused]:
    """`loaded` is in order of preference. `with_nodes` is None if that is not known.

    A provider needs no node if the accelerators before it took them all. It is not listed then.
    """
    unused: dict[str, WhyUnused] = {name: "not loaded" for name in asked if name not in loaded}
    for at, name in enumerate(loaded):
        preferred = set(loaded[:at]) - set(ONNXRUNTIME.cpu_placements)
        if with_nodes and name not in with_nodes and set(with_nodes) - preferred:
            unused[name] = "no node"
    return {name: why for name, why in unused.items() if name not in _ALWAYS_THERE}


def accelerators(providers: Collection[str]) -> list[str]:
    return [name for name in providers if name not in (*ONNXRUNTIME.cpu_placements, *_ALWAYS_THERE)]


def has_accelerator(providers: Collection[str]) -> bool:
    return bool(accelerators(providers))


def waits_for_device(loaded: Sequence[str], run_options: Any) -> bool:
    """Whether a run is known to wait for its work, although its outputs stay on the device."""
    if not any(name in _WAITING for name in loaded):
        return False
    try:
        return run_options is None or run_options.get_run_config_entry(_NO_WAIT) != "1"
    except failures(Exception):  # The runtime raises for an option that is not set.
        return True
