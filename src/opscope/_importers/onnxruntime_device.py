"""Gives the kernels in ONNX Runtime's profile to the calls of their nodes.

On the host, a call only launches its kernels, and some later call waits for them all. So if a
provider has kernels in the file, each of its calls counts by its kernels' time on the device. The
host's time is kept apart, because adding the two would count the same work twice.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from opscope._descriptors import ONNXRUNTIME
from opscope._importers.building import check_fits
from opscope._importers.onnxruntime_events import RUN, Events, Kernels
from opscope._importers.onnxruntime_nesting import Nested
from opscope._importers.source import Source
from opscope._profile.columns import Column


@dataclass(frozen=True)
class Times:
    duration_ns: Column  # For each event of `Nested`: the time that counts.
    device_nodes: frozenset[int]  # The positions in `Events.nodes` of those timed on the device.
    stray_kernels: int  # How many kernels name no node of the file.
    fewest_kernels: int  # Of any node that has kernels.


def times_of(source: Source, events: Events, nested: Nested) -> Times:
    if not events.kernels:
        return Times(nested.duration_ns, frozenset(), 0, 0)
    check_fits(
        source, sum(events.duration_ns) + sum(sum(k.duration_ns) for k in events.kernels.values())
    )
    nodes = list(events.nodes)
    keys = [
        own if own in events.kernels or by_type is None else by_type
        for own, by_type in (node.kernel_keys for node in nodes)
    ]
    calls_by_name = defaultdict(list)
    for at in np.argsort(nested.start_ns, kind="stable").tolist():
        what = events.what[at]
        if what >= 0 and nodes[what].provider not in ONNXRUNTIME.cpu_placements:
            calls_by_name[keys[what]].append(at)

    device_ns, positions = np.zeros_like(nested.duration_ns), np.argsort(nested.in_file)
    providers, strays, fewest = set(), 0, 0
    for name, kernels in events.kernels.items():
        if name in calls_by_name:
            calls = np.array(calls_by_name[name])
            owners = _owners(kernels, calls, nested, positions)
            if len(owners) != len(calls) and len(np.unique(nested.what[calls])) > 1:
                source.warn(
                    f"has kernels of {name[1:]} nodes without names; their sum is exact, but not "
                    "how it is divided among those nodes"
                )
            fewest = min(fewest or len(owners), len(owners))
            np.add.at(device_ns, owners, np.frombuffer(kernels.duration_ns, np.int64))
            providers |= {nodes[what].provider for what in np.unique(nested.what[owners])}
        else:
            strays += len(kernels.duration_ns)
    device_nodes = [at for at, node in enumerate(nodes) if node.provider in providers]
    is_on_device = np.isin(nested.what, device_nodes)
    return Times(
        _with_children(nested, is_on_device, device_ns), frozenset(device_nodes), strays, fewest
    )


def _owners(kernels: Kernels, calls: Column, nested: Nested, positions: Column) -> Column:
    """Return the call that launched each kernel. `calls` are in the order of their starts."""
    follows = np.frombuffer(kernels.follows, np.int64)
    start_ns = np.frombuffer(kernels.start_ns, np.int64)
    # CUDA's profiler writes each kernel directly after its call.
    if follows.min() >= 0 and len(np.unique(follows)) == len(calls):
        return positions[follows]
    # A device may run behind the host, or have another clock. Order is then better than time.
    if len(start_ns) % len(calls) == 0:
        rank = np.argsort(np.argsort(start_ns, kind="stable"))
        return calls[rank // (len(start_ns) // len(calls))]
    return calls[np.maximum(np.searchsorted(nested.start_ns[calls], start_ns, "right") - 1, 0)]


def _with_children(nested: Nested, is_on_device: NDArray[np.bool_], device_ns: Column) -> Column:
    """An If or a Loop has its own time, plus the time that counts for the nodes inside it."""
    duration_ns = np.where(is_on_device, device_ns, nested.duration_ns)
    inside_ns, inside_on_host_ns = np.zeros_like(duration_ns), np.zeros_like(duration_ns)
    # An event ends before the event around it, so its time is complete when the loop reaches it.
    for at, (what, around) in enumerate(
        zip(nested.what.tolist(), nested.enclosing.tolist(), strict=True)
    ):
        counted_ns, on_host_ns = inside_ns[at], inside_on_host_ns[at]
        if what >= 0:
            duration_ns[at] += counted_ns - (0 if is_on_device[at] else on_host_ns)
            counted_ns, on_host_ns = max(duration_ns[at], 0), nested.duration_ns[at]
            duration_ns[at] = counted_ns
        if around >= 0 and what != RUN:
            inside_ns[around] += counted_ns
            inside_on_host_ns[around] += on_host_ns
    return duration_ns
