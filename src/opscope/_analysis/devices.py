"""Sentences on what an accelerator hides from a recording. Several outputs share them."""

from opscope._profile.counters import Counters
from opscope._profile.data import ProfileData
from opscope._profile.model_info import UnusedProviders
from opscope._words import counted

_WHY_UNUSED = {
    "not loaded": "did not load. Check that this build of the runtime has it, and its libraries",
    "no node": "took no node of this model. The runtime's verbose log may say why",
    "failed": "failed in a run, so the runtime dropped it",
}


def unused_providers_texts(unused: UnusedProviders) -> list[str]:
    return [f"{name} was asked for, but {_WHY_UNUSED[why]}." for name, why in unused.items()]


def launch_only_text(launch_only_runs: int, runs: int) -> str:
    return (
        f"{launch_only_runs:,} of {counted(runs, 'run')} left the outputs on the device, so the "
        "latency may cover only the launch of the work"
    )


def device_caveats(totals: ProfileData | Counters) -> list[tuple[str, str]]:
    """Return a label and a text for the launch-only runs, and for the replays, if there are any."""
    runs, caveats = totals.latency.count, []
    if totals.launch_only_runs:
        caveats.append(("Launch only", launch_only_text(totals.launch_only_runs, runs)))
    if totals.replayed_runs:
        text = (
            f"{totals.replayed_runs:,} of {counted(runs, 'run')} replayed a captured graph, which "
            "calls no operator; operators' figures cover only the other runs"
        )
        caveats.append(("Replayed", text))
    return caveats
