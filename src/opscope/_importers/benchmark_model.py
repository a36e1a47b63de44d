"""Builds profiles from the output of TFLite's benchmark_model, which benchmark_log.py parses."""

import re
from dataclasses import dataclass, field

from opscope._descriptors import TFLITE
from opscope._errors import OpscopeError
from opscope._importers.benchmark_log import (
    DELEGATE,
    Benchmark,
    Row,
    Section,
    read_benchmarks,
)
from opscope._importers.building import imported_profile
from opscope._importers.source import Source
from opscope._profile.data import ProfileData
from opscope._profile.operator import OperatorRow, unique_names
from opscope._profile.stats import Stats, make_stats, sum_stats
from opscope._words import counted

_NODE = re.compile(r"\[(.*)\](?::(\d{1,9}))?")
_BETWEEN_OUTPUTS = re.compile(r"[,\t] ")
_IN_A_DELEGATE = re.compile(r"Delegate/(.*):\d+")
_CONTROL_FLOW = re.compile(r"(?:STABLEHLO_)?(?:WHILE|IF|CASE|CALL_ONCE|COMPOSITE)")
_ROUNDING_US = 0.5


@dataclass(eq=False)
class _Node:
    name: str
    index: int | None
    op_type: str
    placement: str | None
    sources: tuple[str, ...]
    time: Stats
    is_delegate: bool = False
    children: list["_Node"] = field(default_factory=list)

    @property
    def is_control_flow(self) -> bool:
        return bool(_CONTROL_FLOW.fullmatch(self.op_type))


def read_log(source: Source, content: bytes) -> list[ProfileData]:
    """Return a profile for each time that benchmark_model was run."""
    benchmarks = [
        each
        for each in read_benchmarks(source, content)
        if any(section.rows for section in each.sections.values()) or _latency(each, 0).count
    ]
    if not benchmarks:
        raise OpscopeError(
            f"{source.name} seems to be output of benchmark_model, but has no Run Order table of "
            "regular runs; run it with --enable_op_profiling=true, and keep all that it prints"
        )
    names = unique_names([each.model_name or source.file_name for each in benchmarks])
    return [_profile(source, *pair) for pair in zip(benchmarks, names, strict=True)]


def _profile(source: Source, benchmark: Benchmark, name: str) -> ProfileData:
    sections = {key: section for key, section in benchmark.sections.items() if section.rows}
    runs = int(next((each.total.get("count", 0) for each in sections.values()), 0))
    latency = _latency(benchmark, runs)
    runs = runs or latency.count or 1
    for section in sections.values():
        if section.stated_rows not in (None, len(section.rows)):
            rows = counted(len(section.rows), "row")
            source.warn(f"has {rows} of a table of {section.stated_rows:,}; some lines were lost")
        if not section.total:
            source.warn(
                "has a table without its line of Timings, so it may be cut off; it is taken to be "
                f"of {counted(runs, 'run')}"
            )
    graphs = [_nodes(section, runs) for key, section in sections.items() if key != DELEGATE]
    inside = _nodes(sections[DELEGATE], runs) if DELEGATE in sections else []
    load_us, first_us = map(benchmark.timings_us.get, ("Init", "First inference"))
    settings = (f"{name}: {value}" for name, value in sorted(benchmark.settings.items()))
    environment = {"threads": benchmark.threads, "settings": "; ".join(settings)}
    return imported_profile(
        source,
        TFLITE.name,
        "benchmark_model" + ("" if sections else ", run without --enable_op_profiling=true"),
        _rows(_with_delegated(source, _with_subgraphs(graphs), inside)),
        timed_runs=runs,
        latency=latency,
        model_name=name,
        environment={key: value for key, value in environment.items() if value},
        load_ns=_optional_ns(load_us),
        first_run_ns=_optional_ns(first_us),
    )


def _latency(benchmark: Benchmark, runs: int) -> Stats:
    mean_us = benchmark.timings_us.get("Inference", benchmark.timings_us.get("no stats"))
    last = benchmark.rounds[-1] if benchmark.rounds else {}
    # If the log has only one round, that round may be the warm-up. Use it only if its mean is the
    # reported inference time.
    if {"count", "avg"} <= last.keys() and (len(benchmark.rounds) > 1 or last["avg"] == mean_us):
        count = int(last["count"])
        low, high, median = (_optional_ns(last.get(key)) for key in ("min", "max", "median"))
        if low is not None and high is not None and low > high:
            low = high = None
        return make_stats(
            count, round(last["avg"] * count * 1000), low, high, stated_median_ns=median
        )
    return Stats() if mean_us is None else Stats(runs, round(mean_us * runs * 1000))


def _optional_ns(us: float | None) -> int | None:
    return None if us is None else round(us * 1000)


def _nodes(section: Section, runs: int) -> list[_Node]:
    runs = int(section.total.get("count", 0)) or runs
    total_us = section.total.get("avg", 0) * runs
    # Prefer a row's percentage to its mean. The percentage has more digits, and it includes calls
    # that happen in only some runs. But early versions print percentages of a different total, so
    # use the percentages only if they add up to 100.
    has_shares = total_us and abs(sum(row.percent for row in section.rows) - 100) < 1
    nodes = []
    for row in section.rows:
        calls = max(row.calls, 1) * runs
        us = row.call_us * calls
        if has_shares and row.percent >= 0:
            us = total_us * row.percent / 100
            slack_us = _ROUNDING_US * calls + total_us * 1e-5
            if row.call_us and abs(us - row.call_us * calls) > slack_us:
                calls = max(round(us / row.call_us), 1)
        nodes.append(_node(row, Stats(calls, round(us * 1000))))
    return nodes


def _node(row: Row, time: Stats) -> _Node:
    """Turn a row into a node, named as in a recording so that `diff` can match the two."""
    if inside := _IN_A_DELEGATE.fullmatch(row.name):
        return _Node(row.name, None, inside[1], None, (), time)
    if not (found := _NODE.fullmatch(row.name)):
        return _Node(row.name, None, row.op_type, None, (), time)
    index = None if found[2] is None else int(found[2])
    name = _BETWEEN_OUTPUTS.split(found[1])[0]
    if name in ("", "Unknown"):
        name = row.op_type if index is None else f"{row.op_type}_{index}"
    if "delegate" in row.op_type.lower():
        placement = "XNNPACK" if "XNNPack" in row.op_type else row.op_type
        return _Node(name, index, row.op_type, placement, (), time, is_delegate=True)
    return _Node(name, index, row.op_type, "CPU", (name,), time)


def _with_subgraphs(graphs: list[list[_Node]]) -> list[_Node]:
    """Return the main graph's nodes. Other subgraphs' nodes go under its control flow nodes."""
    main, *others = graphs or [[]]
    inner = [node for graph in others for node in graph]
    callers = [node for node in main if node.is_control_flow]
    if not (callers and inner):
        return main + inner
    # Leave out control flow inside a subgraph. Its time is the time of the subgraphs that it calls,
    # and their nodes are already in `inner`.
    return _attach_children(main, callers, [node for node in inner if not node.is_control_flow])


def _with_delegated(source: Source, nodes: list[_Node], inside: list[_Node]) -> list[_Node]:
    """Make the operators that ran `inside` delegates the children of the delegate's node."""
    levels = [nodes, *(node.children for node in nodes)]
    delegating = [level for level in levels if any(node.is_delegate for node in level)]
    if not (inside and delegating):
        return nodes + inside
    if len(delegating) > 1:
        source.warn("does not say in which graph its delegates' operators ran; they are left out")
        return nodes
    (level,) = delegating
    partitions = [node for node in level if node.is_delegate]
    if len({node.placement for node in partitions}) == 1:
        for node in inside:
            node.placement = partitions[0].placement
    level[:] = _attach_children(level, partitions, inside)
    return nodes


def _attach_children(
    nodes: list[_Node], holders: list[_Node], children: list[_Node]
) -> list[_Node]:
    """Attach `children` to `holders`, and return the new list of nodes.

    The log does not say which holder ran which child, so several holders are merged into one node.
    """
    first, *others = holders
    if others:
        first.sources = tuple(node.name for node in holders)
        first.name, first.index = " + ".join(first.sources), None
        first.op_type = " + ".join(dict.fromkeys(node.op_type for node in holders))
        if any(node.placement != first.placement for node in others):
            first.placement = None
        first.time = sum_stats([node.time for node in holders])
    first.children = children
    joined = set(others)
    return [node for node in nodes if node not in joined]


def _rows(outermost: list[_Node]) -> list[OperatorRow]:
    flat: list[tuple[_Node, int | None]] = []

    def add(nodes: list[_Node], parent: int | None) -> None:
        for node in nodes:
            flat.append((node, parent))
            add(node.children, len(flat) - 1)

    add(outermost, None)
    names = unique_names([node.name for node, _ in flat])
    return [
        OperatorRow(
            name=name,
            index=n.index,
            op_type=n.op_type,
            placement=n.placement,
            sources=n.sources,
            parent=parent,
            time=n.time,
        )
        for name, (n, parent) in zip(names, flat, strict=True)
    ]
