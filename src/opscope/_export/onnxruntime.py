"""The format of ONNX Runtime's own profiler.

Times are in whole microseconds, and events are listed in the order in which they end.
"""

from collections.abc import Iterator

from opscope._export import details
from opscope._export.chunks import json_items
from opscope._export.kept import kept_tables
from opscope._export.models import Models
from opscope._export.size_limit import check_events
from opscope._export.timeline import Span, Track, lay_out, numbered
from opscope._profile.data import ProfileData
from opscope._profile.operator import Operator, unique_names
from opscope._profile.tensor_spec import dtype_name
from opscope._text.values import known
from opscope._words import printable

_PURPOSE = "the onnxruntime format"
# ONNX Runtime's tools know that these types contain other nodes, and do not count them in totals.
_KNOWN_PARENTS = frozenset({"If", "Loop", "Scan"})
_ONNX_TYPES = {"float32": "float", "float64": "double"}

_Event = dict[str, object]


def encode(models: Models, notes: list[str]) -> Iterator[bytes]:
    (profile,) = models.profiles
    tables = kept_tables(models, notes, _PURPOSE)
    models.require_time(_PURPOSE)
    check_events(
        models, tables, lambda op: (op.name, op.op_type, op.placement, details.inputs_text(op))
    )
    tracks = lay_out(models, tables, notes)
    notes.append("Starts and ends are rounded to whole microseconds.")
    yield b"[\n"
    yield from json_items(_events(profile, tracks), b",\n")
    yield b"\n]\n"


def _events(profile: ProfileData, tracks: list[Track]) -> Iterator[_Event]:
    writer = _Writer(profile, min(track.spans[0].start_ns for track in tracks))
    by_run: dict[int, list[tuple[Span, _Event]]] = {}
    for pid, tid, track in numbered(tracks):
        for span in track.spans:
            by_run.setdefault(id(span.kept), []).append((span, {"pid": pid, "tid": tid}))
    for spans in sorted(by_run.values(), key=lambda spans: max(s.end_ns for s, _ in spans)):
        spans.sort(key=lambda each: (each[0].operator is None, each[0].end_ns))
        for span, ids in spans:
            yield from writer.events(span, ids)


class _Writer:
    def __init__(self, profile: ProfileData, origin_ns: int) -> None:
        self._origin_ns = origin_ns
        operators = profile.operators
        # ONNX Runtime's tools print names without escaping them.
        names = unique_names([printable(each.name) for each in operators])
        self._nodes = {
            each.name: _node(each, name, bool(profile.tree.children[at]))
            for at, (each, name) in enumerate(zip(operators, names, strict=True))
        }

    def events(self, span: Span, ids: _Event) -> Iterator[_Event]:
        for each in span.children:
            yield from self.events(each, ids)
        if span.operator is None:
            category, name, args = "Session", "model_run", details.of_run(span)
        else:
            category, name, args = self._nodes[span.operator.name]
        # Readers use this executor event to tell a node's children from the nodes that ran before
        # it.
        if span.children:
            times = self._times(span.children[0].start_ns, span.children[-1].end_ns)
            executor = "SequentialExecutor::Execute"
            yield {"cat": "Session", **ids, **times, "name": executor, "args": {}}
        if not span.is_start_measured:
            args = args | details.NO_START
        times = self._times(span.start_ns, span.end_ns)
        yield {"cat": category, **ids, **times, "name": name, "args": args}

    def _times(self, start_ns: int, end_ns: int) -> _Event:
        """Return a span's start and duration in whole microseconds.

        The start and the end are rounded, and not the duration. That keeps children inside their
        parents, and the rounding errors cancel out even for a very short operator.
        """
        start, end = ((ns - self._origin_ns + 500) // 1000 for ns in (start_ns, end_ns))
        return {"dur": end - start, "ts": start, "ph": "X"}


def _node(operator: Operator, name: str, is_parent: bool) -> tuple[str, str, details.Details]:
    args: details.Details = {"op_name": printable(known(operator.op_type))}
    placement = printable(known(operator.placement))
    if placement.endswith("ExecutionProvider"):
        args["provider"] = placement
    else:  # ONNX Runtime's tools fail on a provider that they do not know.
        provider = "CUDA" if operator.timed_on == "device" else "CPU"
        args |= {"provider": f"{provider}ExecutionProvider", "placement": placement}
    if operator.index is not None:
        args["node_index"] = str(operator.index)
    args["input_type_shape"] = [
        {_ONNX_TYPES.get(dtype := dtype_name(each.dtype), dtype): each.shape}
        for each in operator.inputs
        if each.shape is not None and None not in each.shape
    ]
    counts_once = not is_parent or operator.op_type in _KNOWN_PARENTS
    return "Node" if counts_once else "Subgraph", f"{name}_kernel_time", args
