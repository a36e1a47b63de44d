"""Finds the run and the parent (an If, Loop or Scan) of each event in ONNX Runtime's profile.

The file does not record either. But calls on one thread are nested, so an event's time range lies
inside the time range of its parent and of its run.
"""

from array import array
from collections import Counter
from dataclasses import dataclass

import numpy as np

from opscope._importers.onnxruntime_events import GRAPH, RUN, Events, Tensors
from opscope._importers.source import Source
from opscope._profile.columns import ABSENT, Column
from opscope._profile.operator import MAX_OPERATOR_DEPTH

SEVERAL = -2
"""A value of `Nested.run`: the event ran on a pool thread while several runs were in flight."""

# A start and a duration are each truncated to microseconds, so an end can seem this much early.
_ROUNDING_NS = 1000


@dataclass(frozen=True)
class Nested:
    """Events in the order in which they ended."""

    what: Column
    thread: Column
    start_ns: Column
    duration_ns: Column
    in_file: Column  # The event's position in `Events`, before they were sorted.
    enclosing: Column  # The position of the innermost event around it. Below 0 if there is none.
    run: Column  # The position of the run's own event, or ABSENT or SEVERAL.
    operator: Column  # For a node's call, a position in `operators`.
    operators: list[tuple[int, int]]  # Each is a node, and its parent's position or ABSENT.


def nest(source: Source, events: Events) -> Nested:
    columns = events.what, events.thread, events.start_ns, events.duration_ns
    what, thread, start_ns, duration_ns = (np.frombuffer(each, np.int64) for each in columns)
    if (order := _order_of_ends(what, thread, start_ns, duration_ns)) is not None:
        for column in what, thread, start_ns, duration_ns:
            column[:] = column[order]
    enclosing = _enclosing_events(events)
    _assign_pool_events(enclosing, what, start_ns, duration_ns)
    _tell_anonymous_nodes_apart(events, enclosing)
    run, operator, operators = _runs_and_operators(source, events.what, enclosing)
    in_file = np.arange(len(what)) if order is None else order
    return Nested(what, thread, start_ns, duration_ns, in_file, enclosing, run, operator, operators)


def _order_of_ends(
    what: Column, thread: Column, start_ns: Column, duration_ns: Column
) -> Column | None:
    """Return an index that sorts the events by their end, or None if no sorting is needed.

    No sorting is needed if each thread's events are already in that order. The file's order is then
    better, because it also decides ties. Some versions of ONNX Runtime sort their events in another
    way.
    """
    by_thread = np.argsort(thread, kind="stable")
    end_ns = start_ns + duration_ns
    went_back = np.diff(end_ns[by_thread]) < -_ROUNDING_NS
    if not np.any(went_back & (np.diff(thread[by_thread]) == 0)):
        return None
    outwards = np.select([what == RUN, what == GRAPH], [2, 1])
    return np.lexsort((outwards, -start_ns, end_ns))


def _enclosing_events(events: Events) -> Column:
    """Return the position of the innermost event that encloses each event, or ABSENT.

    An event encloses the events on its thread that ended before it and did not start before it.
    """
    what, start_ns, duration_ns = events.what, events.start_ns, events.duration_ns
    enclosing = array("q", [ABSENT]) * len(what)
    not_enclosed = [array("q") for _ in events.threads]
    for at, (kind, thread, start) in enumerate(zip(what, events.thread, start_ns, strict=True)):
        stack = not_enclosed[thread]
        while stack and start_ns[last := stack[-1]] >= start:
            # The previous node may have started and ended in the microsecond in which this node
            # starts. It is then a sibling and not a child.
            if kind >= 0 and what[last] >= 0 and start_ns[last] + duration_ns[last] == start:
                break
            enclosing[stack.pop()] = at
        if kind != RUN:
            stack.append(at)
    return np.frombuffer(enclosing, np.int64)


def _assign_pool_events(
    enclosing: Column, what: Column, start_ns: Column, duration_ns: Column
) -> None:
    """Assign each event that nothing encloses to the run that was in flight at its start.

    In parallel execution, nodes run on a thread pool, so only the time shows which run they belong
    to. This function updates `enclosing` in place.
    """
    runs, strays = (
        np.flatnonzero(what == RUN),
        np.flatnonzero((enclosing == ABSENT) & (what != RUN)),
    )
    moments_ns = start_ns[strays]

    def up_to(times_ns: Column) -> tuple[Column, Column]:
        """For each moment, count the runs whose time is not later, and sum their positions."""
        order = np.argsort(times_ns)
        counts = np.searchsorted(times_ns[order], moments_ns, side="right")
        return counts, np.concatenate([[0], np.cumsum(runs[order])])[counts]

    begun, begun_sum = up_to(start_ns[runs])
    ended, ended_sum = up_to(start_ns[runs] + np.maximum(duration_ns[runs], 1))
    in_flight = begun - ended
    # If exactly one run is in flight, the difference of the two sums is that run's position.
    enclosing[strays] = np.select(
        [in_flight == 1, in_flight > 1], [begun_sum - ended_sum, SEVERAL], ABSENT
    )


def _tell_anonymous_nodes_apart(events: Events, enclosing: Column) -> None:
    """Give each node without a name or a number its place among the calls of its graph."""
    nodes = list(events.nodes)
    if not any(node.is_anonymous for node in nodes):
        return
    calls_in: Counter[int] = Counter()
    for at, graph in enumerate(enclosing.tolist()):
        if (what := events.what[at]) >= 0:
            if nodes[what].is_anonymous and graph >= 0:
                placed = nodes[what]._replace(place=calls_in[graph])
                events.what[at] = events.nodes.setdefault(placed, len(events.nodes))
                if len(events.tensors) < len(events.nodes):  # Another node's tensors would mislead.
                    events.tensors.append(Tensors((), (), None))
            calls_in[graph] += 1


def _runs_and_operators(
    source: Source, what: "array[int]", enclosing: Column
) -> tuple[Column, Column, list[tuple[int, int]]]:
    """Return each event's run, each event's operator, and the list of operators.

    An enclosing event ends later than the events inside it, so the backward loop visits it first.
    """
    run, operator = array("q", enclosing.tobytes()), array("q", [ABSENT]) * len(what)
    numbers: dict[tuple[int, int], int] = {}
    depths: list[int] = []
    for at in reversed(range(len(what))):
        parent, above = ABSENT, run[at]
        if above >= 0 and what[above] != RUN:
            parent, run[at] = operator[above], run[above]
        if what[at] < 0:
            operator[at] = parent
            continue
        operator[at] = numbers.setdefault((what[at], parent), len(numbers))
        if len(numbers) > len(depths):
            depths.append(0 if parent == ABSENT else depths[parent] + 1)
            if depths[-1] > MAX_OPERATOR_DEPTH:
                raise source.damaged(f"its nodes are nested more than {MAX_OPERATOR_DEPTH} deep")
    return np.frombuffer(run, np.int64), np.frombuffer(operator, np.int64), list(numbers)
