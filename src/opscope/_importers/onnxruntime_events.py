"""Parses the events of ONNX Runtime's profile into columns, one part of the file at a time.

The file may be truncated, and ONNX Runtime does not escape strings. So if a part is not valid JSON,
its events are parsed one by one, and repaired where necessary.
"""

import re
from array import array
from collections import defaultdict
from collections.abc import Iterator
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta

from opscope._importers.source import Source, plain_name
from opscope._profile.tensor_spec import TensorSpec, onnx_dtype
from opscope._storage.json_values import Integer, Natural
from opscope._words import counted, text_of

MAX_FILE_BYTES = 4 << 30
MAX_EVENT_BYTES = 16 << 20

# Special values in the column `Events.what`. A value from 0 up is a node's position in `nodes`.
RUN, GRAPH = -1, -2
_SPANS = {
    "model_run": RUN,
    "SequentialExecutor::Execute": GRAPH,
    "ParallelExecutor::Execute": GRAPH,
}
_LOADING = ("model_loading_uri", "model_loading_array", "model_loading_istream")
_INITIALIZATION = "session_initialization"
_KERNEL = "_kernel_time"

# Matches the comma between two events. It cannot match inside an event: no nested object has these
# keys, and JSON escapes the quotes inside a string.
_BETWEEN_EVENTS = re.compile(rb'\}\s*(,)\s*\{\s*"(?:cat|pid|tid|dur|ts|ph|name|args)"\s*:')
_START_OF_NEXT = re.compile(rb'(?<=\})\s*,\s*(\{\s*("\w*"?\s*)?)?\Z')
_RAW_NAME = re.compile(rb'("name" :)"(.*)"(?=,"args" : \{)', re.DOTALL)
_SHAPES = re.compile(rb'(_type_shape"\s*:\s*)\[((?:[\s,]|\{[^{}]*\})*)\]')
_SHAPE = re.compile(rb"\{[^{}]*\}")

# With this limit, a start plus a duration in nanoseconds fits in 64 bits.
_MAX_TIME_US = 4 * 10**15
_Us = Annotated[int, Meta(ge=0, le=_MAX_TIME_US)] | Annotated[float, Meta(ge=0, le=_MAX_TIME_US)]


class _Arguments(msgspec.Struct, frozen=True, gc=False):
    op_name: str | None = None
    provider: str | None = None
    node_index: Integer | None = None
    input_type_shape: msgspec.Raw = msgspec.Raw(b"[]")
    output_type_shape: msgspec.Raw = msgspec.Raw(b"[]")
    output_size: msgspec.Raw = msgspec.Raw(b"null")
    parent_name: str | None = None


class _Event(msgspec.Struct, gc=False):
    name: str
    cat: str = "Node"
    # `ts` has no range here, because a device's events may start before the profile does.
    # `Events._add` checks `ts` for only the events that it keeps.
    ts: int | float | None = None
    dur: _Us | None = None
    pid: Integer | None = None  # It is -1 for a device.
    tid: Integer | None = None
    args: _Arguments = _Arguments()


_EVENTS = msgspec.json.Decoder(list[_Event], strict=False)
_EVENT = msgspec.json.Decoder(_Event, strict=False)
_INPUTS = msgspec.json.Decoder(list[dict[str, tuple[Integer, ...]]], strict=False)
_SIZE = msgspec.json.Decoder(Natural | None, strict=False)
_NOT_JSON = (msgspec.DecodeError, UnicodeDecodeError)


class Node(NamedTuple):
    name: str
    number: int | None
    op_type: str | None
    provider: str | None
    place: int | None = None  # Tells apart nodes that have neither a name nor a number.

    @property
    def is_anonymous(self) -> bool:
        return self.name == _KERNEL and self.number is None

    @property
    def kernel_keys(self) -> tuple[str, str | None]:
        """The name by which kernels refer to the node, and another if the model gives it none.

        The runtime then makes up a name for the node's own events, but WebGPU's have only its type.
        """
        is_made_up = self.name == f"{self.op_type}_{self.number}{_KERNEL}"
        return self.name, f"&{self.op_type}" if is_made_up else None


class Tensors(NamedTuple):
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    output_bytes: int | None


class Kernels:
    """The events of one node's work on a device, in the file's order."""

    def __init__(self) -> None:
        self.start_ns, self.duration_ns = array("q"), array("q")
        # The position in `Events` of the node's call that the kernel directly follows, or -1.
        self.follows = array("q")


class Events:
    """The events for runs, graph executions and node calls, as columns in the file's order."""

    def __init__(self, source: Source) -> None:
        self.what, self.thread = array("q"), array("q")
        self.start_ns, self.duration_ns = array("q"), array("q")
        self.nodes: dict[Node, int] = {}
        self.tensors: list[Tensors] = []  # For each node, from its first event.
        self.shapes: list[bytes] = []  # The text that those tensors were parsed from.
        self.shapes_vary = False  # Some node has other shapes in a later event.
        # Maps a process id and thread id to the number that the column `thread` holds.
        self.threads: dict[tuple[int | None, int | None], int] = {}
        self.load_ns: int | None = None
        self.kernels: dict[str, Kernels] = defaultdict(Kernels)  # By `Node.kernel_keys`.
        self._last_name = ""
        self.is_cut_off = False
        self._source = source
        self._read = self._stray_commas = 0
        for part, is_last in self._parts():
            for event in self._decoded(part, is_last):
                self._add(event)
                self._read += 1
        if self._stray_commas:
            source.warn(
                f"has stray commas in {counted(self._stray_commas, 'event')}, as old versions of "
                "ONNX Runtime wrote for sequences; it was read without them"
            )

    def _add(self, event: _Event) -> None:
        name, args = event.name, event.args
        # WebGPU names its events `node&type&program`. CUDA's "Api" events are calls on the host.
        if event.cat == "Api" and name.count("&") >= 2:
            owner, op_type, _ = name.rsplit("&", 2)
            self._add_kernel(owner + _KERNEL if owner else f"&{op_type}", event)
            return
        if event.cat == "Kernel":
            self._add_kernel(args.parent_name or "", event)
            return
        if name.endswith(_KERNEL):
            node = Node(name, args.node_index, args.op_name, args.provider)
            what = self.nodes.setdefault(node, len(self.nodes))
            shapes = b"".join((args.input_type_shape, args.output_type_shape))
            if what == len(self.tensors):
                self.tensors.append(_tensors_of(args))
                self.shapes.append(shapes)
            elif shapes != self.shapes[what]:
                self.shapes_vary = True
        elif name in _SPANS:
            what = _SPANS[name]
        else:
            if event.dur is not None and (name in _LOADING or name == _INITIALIZATION):
                self.load_ns = (self.load_ns or 0) + round(event.dur * 1000)
            return
        if event.ts is None or event.dur is None or not 0 <= event.ts <= _MAX_TIME_US:
            raise self._source.damaged(f'event {self._read + 1:,} has no usable "ts" and "dur"')
        self.what.append(what)
        self._last_name = name
        self.thread.append(self.threads.setdefault((event.pid, event.tid), len(self.threads)))
        self.start_ns.append(round(event.ts * 1000))
        self.duration_ns.append(round(event.dur * 1000))

    def _add_kernel(self, node_name: str, event: _Event) -> None:
        if event.dur is None or not abs(event.ts or 0) <= _MAX_TIME_US:
            raise self._source.damaged(f'event {self._read + 1:,} has no usable "ts" and "dur"')
        kernels = self.kernels[node_name]
        kernels.start_ns.append(round((event.ts or 0) * 1000))
        kernels.duration_ns.append(round(event.dur * 1000))
        kernels.follows.append(len(self.what) - 1 if node_name == self._last_name else -1)

    def _parts(self) -> Iterator[tuple[bytes, bool]]:
        """Yield parts of the file, each with a flag that is true for the last part.

        A part is whole events separated by commas. The last part also has the end of the file,
        which may be a truncated event.
        """
        held = b""
        for at, chunk in enumerate(self._source.chunks(MAX_FILE_BYTES)):
            held += chunk if at else chunk.lstrip().removeprefix(b"[")
            if found := _boundary_near_end(held):
                yield held[: found.start(1)], False
                held = held[found.end(1) :]
            elif len(held) > MAX_EVENT_BYTES:
                limit = f"{MAX_EVENT_BYTES >> 20} MiB"
                raise self._source.damaged(f"event {self._read + 1:,} is longer than {limit}")
        yield held, True

    def _decoded(self, part: bytes, is_last: bool) -> Iterator[_Event]:
        try:
            events = _EVENTS.decode(b"[" + part + (b"" if is_last else b"]"))
        except _NOT_JSON:
            start = 0
            for found in _BETWEEN_EVENTS.finditer(part):
                yield self._decode_or_raise(part[start : found.start(1)])
                start = found.end(1)
            yield from (
                self._decode_last(part[start:])
                if is_last
                else [self._decode_or_raise(part[start:])]
            )
        else:
            yield from events

    def _decode_last(self, text: bytes) -> list[_Event]:
        """Decode the file's last event. Return an empty list if that event is truncated."""
        text = text.rstrip(b" \t\r\n\0")
        closed = text.endswith(b"]")
        event = text[:-1].rstrip(b", \t\r\n") if closed else _START_OF_NEXT.sub(b"", text)
        self.is_cut_off = not closed
        try:
            return [self._decode_with_repairs(event)]
        except _NOT_JSON as error:
            is_open = event.count(b"{") > event.count(b"}")
            if isinstance(error, msgspec.ValidationError) or not is_open:
                return [self._decode_or_raise(event)]
        self.is_cut_off = True
        return []

    def _decode_or_raise(self, text: bytes) -> _Event:
        try:
            return self._decode_with_repairs(text)
        except _NOT_JSON as error:
            raise self._source.damaged(f"in event {self._read + 1:,}, {error}") from error

    def _decode_with_repairs(self, text: bytes) -> _Event:
        try:
            return _EVENT.decode(text)
        except _NOT_JSON:
            tidied = _SHAPES.sub(_without_stray_commas, text)
        try:
            event = _EVENT.decode(tidied)
        except _NOT_JSON:
            event = _EVENT.decode(_RAW_NAME.sub(_escaped, tidied, count=1))
        self._stray_commas += tidied.count(b",") != text.count(b",")
        return event


def node_name(node: Node) -> str:
    number = node.place if node.number is None else node.number
    return plain_name(node.name.removesuffix(_KERNEL)) or f"{node.op_type or 'node'}_{number or 0}"


def _boundary_near_end(text: bytes) -> re.Match[bytes] | None:
    reach = 4096
    while not (found := _BETWEEN_EVENTS.search(text, len(text) - reach)) and reach < len(text):
        reach *= 4
    return found


def _without_stray_commas(found: re.Match[bytes]) -> bytes:
    return found[1] + b"[" + b",".join(_SHAPE.findall(found[2])) + b"]"


def _escaped(found: re.Match[bytes]) -> bytes:
    return found[1] + msgspec.json.encode(text_of(found[2]))


def _tensors_of(args: _Arguments) -> Tensors:
    try:
        output_bytes = _SIZE.decode(args.output_size)
    except _NOT_JSON:
        output_bytes = None
    return Tensors(_specs(args.input_type_shape), _specs(args.output_type_shape), output_bytes)


def _specs(shapes: msgspec.Raw) -> tuple[TensorSpec, ...]:
    try:
        entries = _INPUTS.decode(shapes)
    except _NOT_JSON:  # The tensors are optional. Only the times are essential.
        return ()
    return tuple(
        TensorSpec("", onnx_dtype(dtype), shape)
        for each in entries
        for dtype, shape in each.items()
    )
