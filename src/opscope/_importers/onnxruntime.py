"""Reads the profile that ONNX Runtime's own profiler writes. Its times are whole microseconds.

onnxruntime_events.py parses the file. onnxruntime_nesting.py finds each event's run and parent.
onnxruntime_device.py adds the times of a GPU, and onnxruntime_work.py counts the work.
"""

import zlib
from dataclasses import replace

import numpy as np

from opscope._descriptors import ONNXRUNTIME
from opscope._errors import OpscopeError
from opscope._importers.building import check_fits, imported_profile, run_table, stats_of_each
from opscope._importers.onnxruntime_device import Times, times_of
from opscope._importers.onnxruntime_events import RUN, Events, node_name
from opscope._importers.onnxruntime_nesting import SEVERAL, Nested, nest
from opscope._importers.onnxruntime_work import work_of
from opscope._importers.source import Source
from opscope._profile.columns import ABSENT, Column, frozen
from opscope._profile.data import ProfileData
from opscope._profile.model_info import Environment
from opscope._profile.operator import OperatorRow, unique_names
from opscope._profile.run_table import RunTable
from opscope._profile.runs import Novelty
from opscope._profile.stats import stats_of_durations
from opscope._profile.tree import OperatorTree
from opscope._words import counted


def read_profile(source: Source, skipped_runs: int = 0) -> ProfileData:
    events = Events(source)
    check_fits(source, sum(events.duration_ns))
    nested = nest(source, events)
    every_run = np.flatnonzero(nested.what == RUN)
    every_run = every_run[np.argsort(nested.start_ns[every_run], kind="stable")]
    runs = every_run[skipped_runs:]
    calls = _counted_calls(source, events, nested, every_run, skipped_runs)
    if not len(runs) and (skipped_runs or not len(calls)):
        raise OpscopeError(
            f"{source.name} is a profile of ONNX Runtime's that "
            f"{'is cut off before any' if events.is_cut_off else 'has no'} run; end profiling "
            "after the model has run, and within a million events"
        )
    times = times_of(source, events, nested)
    rows, positions = _operators(events, nested, times, calls)
    has_first_run = events.load_ns is not None and len(runs) > 0 and not skipped_runs
    table = _run_table(events, nested, times, runs, calls, positions, has_first_run)
    origin = "ONNX Runtime's profiler, in whole microseconds that include its cost"
    if times.stray_kernels:
        origin += f"; {counted(times.stray_kernels, 'device kernel')} of no node left out"
    profile = imported_profile(
        source,
        ONNXRUNTIME.name,
        origin,
        rows,
        timed_runs=len(runs) or min(row.time.count for row in rows if row.parent is None),
        latency=stats_of_durations(table.duration_ns),
        runs=table,
        environment=_environment(events, rows),
        load_ns=events.load_ns,
        first_run_ns=int(table.duration_ns[0]) if has_first_run else None,
    )
    # Some providers time the kernels of a replay too. Then the operators' totals cover every run.
    if np.any(nested.run == SEVERAL) or times.fewest_kernels >= len(runs):
        return profile
    return _with_replays(profile)


def _environment(events: Events, rows: list[OperatorRow]) -> Environment:
    """`node_shapes` says that every call of a node had the same shapes, which a rate needs.

    It is a checksum of those shapes, so a merge with a file of other shapes makes it None.
    """
    if events.shapes_vary or not any(row.flops or row.moved_bytes for row in rows):
        return {}
    shapes = sorted(str([each.shape for each in row.inputs + row.outputs]) for row in rows)
    return {"node_shapes": f"{zlib.crc32(''.join(shapes).encode()):08x}"}


def _with_replays(profile: ProfileData) -> ProfileData:
    """On an accelerator, a run without a node's call has replayed a captured graph."""
    on_cpu = (None, *ONNXRUNTIME.cpu_placements)
    if all(each.placement in on_cpu for each in profile.operators):
        return profile
    timed_ns = profile.run_table.duration_ns[profile.run_table.event_count > 0]
    return replace(
        profile,
        timed_runs=len(timed_ns),
        timed_ns=int(timed_ns.sum()),
        replayed_runs=profile.latency.count - len(timed_ns),
    )


def _counted_calls(
    source: Source, events: Events, nested: Nested, runs: Column, skipped_runs: int
) -> Column:
    """Return the positions of the node events to count, ordered by start time.

    If two events start at the same time, the parent comes first.
    """
    is_call = nested.what >= 0
    # A run that never ended has no duration. Its nodes are left out, because the operators' times
    # would otherwise not add up to the runs' times.
    is_loose = is_call & (nested.run == ABSENT)
    problems = ["is cut off"] if events.is_cut_off else []
    if loose := np.count_nonzero(is_loose):
        fate = "are left out" if len(runs) else "are all that is read"
        problems.append(f"has events of nodes in no run that ended ({loose:,}), which {fate}")
    if problems:
        source.warn(f"{' and '.join(problems)}; it holds {counted(len(runs), 'whole run')}")
    if unsure := np.count_nonzero(is_call & (nested.run == SEVERAL)):
        source.warn(
            f"has events of nodes that ran on a pool during several runs ({unsure:,}); they count "
            "in the operators' totals, but in no run's events"
        )
    if len(runs):
        is_call &= ~is_loose & ~np.isin(nested.run, runs[:skipped_runs])
    calls = np.flatnonzero(is_call)
    depths: list[int] = []
    for _, parent in nested.operators:
        depths.append(0 if parent == ABSENT else depths[parent] + 1)
    ordered: Column = calls[
        np.lexsort((frozen(depths)[nested.operator[calls]], nested.start_ns[calls]))
    ]
    return ordered


def _operators(
    events: Events, nested: Nested, times: Times, calls: Column
) -> tuple[list[OperatorRow], Column]:
    """Return the operator rows in execution order, and the row of each of `nested.operators`."""
    numbers, firsts = np.unique(nested.operator[calls], return_index=True)
    parents = [parent for _, parent in nested.operators]
    order = OperatorTree(parents).depth_first(numbers[np.argsort(firsts)].tolist())
    positions = np.full(len(parents), ABSENT, np.int64)
    positions[order] = np.arange(len(order))
    row_of_call = positions[nested.operator[calls]]
    stats = stats_of_each(row_of_call, times.duration_ns[calls], len(order))
    host_ns = np.zeros(len(order), np.int64)
    if times.device_nodes:
        np.add.at(host_ns, row_of_call, nested.duration_ns[calls])
    nodes = list(events.nodes)
    names = unique_names([node_name(nodes[nested.operators[number][0]]) for number in order])
    rows = []
    for number, name, time, on_host in zip(order, names, stats, host_ns.tolist(), strict=True):
        at, parent = nested.operators[number]
        is_on_device = at in times.device_nodes
        inputs, outputs, _ = events.tensors[at]
        flops, moved_bytes = work_of(name, nodes[at].op_type or "", inputs, outputs)
        rows.append(
            OperatorRow(
                name=name,
                index=nodes[at].number,
                op_type=nodes[at].op_type,
                placement=nodes[at].provider,
                timed_on="device" if is_on_device else "host",
                host_ns=on_host if is_on_device else None,
                **events.tensors[at]._asdict(),
                flops=flops,
                moved_bytes=moved_bytes,
                parent=None if parent == ABSENT else int(positions[parent]),
                time=time,
            )
        )
    return rows, positions


def _run_table(
    events: Events,
    nested: Nested,
    times: Times,
    runs: Column,
    calls: Column,
    positions: Column,
    has_first_run: bool,
) -> RunTable:
    start_ns, duration_ns = nested.start_ns[runs], nested.duration_ns[runs]
    calls = calls[nested.run[calls] >= 0]
    by_event = np.argsort(runs)
    row_of_call = by_event[np.searchsorted(runs, nested.run[calls], sorter=by_event)]
    calls = calls[np.argsort(row_of_call, kind="stable")]
    ids = frozen([[ABSENT if n is None or n < 0 else n for n in pair] for pair in events.threads])
    pid, thread = ids[nested.thread[runs]].T
    novelty = np.zeros(len(runs))
    novelty[:1] = Novelty.FIRST_RUN if has_first_run else Novelty.NONE
    idle_ns = np.maximum(start_ns - np.roll(np.maximum.accumulate(start_ns + duration_ns), 1), 0)
    idle_ns[:1] = ABSENT
    event_start_ns = nested.start_ns[calls] - nested.start_ns[nested.run[calls]]
    # A call's kernels have no single start, and the device's clock need not be the host's.
    event_start_ns[np.isin(nested.what[calls], list(times.device_nodes))] = ABSENT
    return run_table(
        duration_ns,
        started_at_ns=start_ns,
        pid=pid,
        thread=thread,
        idle_ns=idle_ns,
        concurrency=_concurrency(start_ns, duration_ns),
        novelty=novelty,
        event_count=np.bincount(row_of_call, minlength=len(runs)),
        event_operator=positions[nested.operator[calls]],
        event_start_ns=event_start_ns,
        event_duration_ns=times.duration_ns[calls],
    )


def _concurrency(start_ns: Column, duration_ns: Column) -> Column:
    """Return, for each run, the most runs that were in flight at once during it, itself included.

    `start_ns` must be sorted.
    """
    rows, end_ns = np.arange(len(start_ns)), start_ns + duration_ns
    at_start = np.maximum(rows + 1 - np.searchsorted(np.sort(end_ns), start_ns, side="right"), 1)
    # Each span goes from a run's own row to the first run that starts after that run has ended.
    spans = np.column_stack([rows, np.searchsorted(start_ns, end_ns)]).ravel()
    return frozen(np.maximum.reduceat(np.append(at_start, 0), spans)[::2])
