"""Writes .tflite files with nothing but flatbuffers and numpy.

For example:

    model = Model()
    graph = model.graph("main")
    x = graph.input("x", np.float32, [None, 4])
    y = graph.op("ADD", [x, x], "sum")
    graph.outputs(y)
    model.signature("double", graph, inputs={"value": x}, outputs={"doubled": y})
    content = model.build()
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import flatbuffers
import numpy as np

STRING = "str"
RESOURCE = "resource"
SAME, VALID = 0, 1  # the `padding` option

Shape = Sequence[int | None]
Quantization = tuple[float, int]

_TENSOR_TYPES = {
    "float32": 0,
    "float16": 1,
    "int32": 2,
    "uint8": 3,
    "int64": 4,
    STRING: 5,
    "bool": 6,
    "int16": 7,
    "complex64": 8,
    "int8": 9,
    "float64": 10,
    RESOURCE: 13,
}

_OPCODES = {
    "ADD": 0,
    "CONCATENATION": 2,
    "CONV_2D": 3,
    "DEPTHWISE_CONV_2D": 4,
    "DEQUANTIZE": 6,
    "FULLY_CONNECTED": 9,
    "L2_NORMALIZATION": 11,
    "LOGISTIC": 14,
    "MUL": 18,
    "RELU": 19,
    "RESHAPE": 22,
    "RNN": 24,
    "SOFTMAX": 25,
    "TANH": 28,
    "CUSTOM": 32,
    "PAD": 34,
    "GATHER": 36,
    "TRANSPOSE": 39,
    "SUB": 41,
    "DIV": 42,
    "EXP": 47,
    "CAST": 53,
    "MAXIMUM": 55,
    "LESS": 58,
    "NEG": 59,
    "GREATER": 61,
    "SIN": 66,
    "EQUAL": 71,
    "SQRT": 75,
    "SQUARE": 92,
    "FLOOR_MOD": 95,
    "ABS": 101,
    "REVERSE_V2": 105,
    "QUANTIZE": 114,
    "IF": 118,
    "WHILE": 119,
    "BATCH_MATMUL": 126,
    "CALL_ONCE": 129,
    "VAR_HANDLE": 142,
    "READ_VARIABLE": 143,
    "ASSIGN_VARIABLE": 144,
}

# An operator's member of the options union, then that table's fields in order, with the values
# that we default to. A numpy scalar's type is the field's width.
_ACTIVATION = {"activation": np.int8(0)}
_WINDOW = {"padding": np.int8(SAME), "stride_w": np.int32(1), "stride_h": np.int32(1)}
_OPTIONS: dict[str, tuple[int, dict[str, Any]]] = {
    "CONV_2D": (1, {**_WINDOW, **_ACTIVATION}),
    "DEPTHWISE_CONV_2D": (2, {**_WINDOW, "depth_multiplier": np.int32(1), **_ACTIVATION}),
    "RNN": (7, _ACTIVATION),
    "FULLY_CONNECTED": (8, _ACTIVATION),
    "SOFTMAX": (9, {"beta": np.float32(1)}),
    "CONCATENATION": (10, {"axis": np.int32(0), **_ACTIVATION}),
    "ADD": (11, _ACTIVATION),
    "MUL": (21, _ACTIVATION),
    "GATHER": (23, {"axis": np.int32(0)}),
    "SUB": (28, _ACTIVATION),
    "IF": (92, {"then_graph": np.int32(0), "else_graph": np.int32(0)}),
    "WHILE": (93, {"cond_graph": np.int32(0), "body_graph": np.int32(0)}),
    "BATCH_MATMUL": (101, {"adj_x": np.int8(0), "adj_y": np.int8(0)}),
    "CALL_ONCE": (103, {"init_graph": np.int32(0)}),
    "VAR_HANDLE": (111, {"container": "", "shared_name": ""}),
}

_SCHEMA_VERSION = 3
_LARGEST_SHORT_OPCODE = 127
_ALIGNMENT = 16
_SIMD_SLACK = 128  # XNNPACK may read a little past the end of a constant


@dataclass(frozen=True, eq=False)
class Tensor:
    """A tensor of one graph. `None` in its shape is a free dimension, which starts at 1."""

    index: int
    name: str | None
    dtype: str
    shape: Shape
    data: bytes | None
    variable: bool
    quantization: Quantization | None


@dataclass(frozen=True)
class _Node:
    op_type: str
    custom_name: str | None
    inputs: Sequence[Tensor | None]
    outputs: Sequence[Tensor]
    options: Mapping[str, Any]


@dataclass(eq=False)
class Graph:
    """A subgraph. Tensors and nodes are numbered in order of creation."""

    index: int
    name: str | None
    tensors: list[Tensor] = field(default_factory=list)
    arguments: list[Tensor] = field(default_factory=list)
    results: list[Tensor] = field(default_factory=list)
    nodes: list[_Node] = field(default_factory=list)

    def tensor(
        self,
        name: str | None,
        dtype: Any = np.float32,
        shape: Shape = (),
        *,
        data: bytes | None = None,
        variable: bool = False,
        quantization: Quantization | None = None,
    ) -> Tensor:
        """Add a tensor. `dtype` is a numpy type, `STRING` or `RESOURCE`."""
        kind = dtype if isinstance(dtype, str) else np.dtype(dtype).name
        tensor = Tensor(len(self.tensors), name, kind, tuple(shape), data, variable, quantization)
        self.tensors.append(tensor)
        return tensor

    def like(self, name: str | None, other: Tensor) -> Tensor:
        """Add a tensor with the type, shape and quantization of `other`."""
        return self.tensor(name, other.dtype, other.shape, quantization=other.quantization)

    def input(
        self,
        name: str | None,
        dtype: Any = np.float32,
        shape: Shape = (),
        *,
        quantization: Quantization | None = None,
    ) -> Tensor:
        """Add a tensor and make it the graph's next input."""
        self.arguments.append(self.tensor(name, dtype, shape, quantization=quantization))
        return self.arguments[-1]

    def constant(
        self, name: str | None, value: Any, *, quantization: Quantization | None = None
    ) -> Tensor:
        """Add a constant from a numeric numpy array or scalar."""
        return self.tensor(
            name, value.dtype, value.shape, data=value.tobytes(), quantization=quantization
        )

    def op(
        self,
        op_type: str,
        inputs: Sequence[Tensor | None],
        output: Tensor | str | None = None,
        *,
        options: Mapping[str, Any] | None = None,
        custom_name: str | None = None,
    ) -> Tensor:
        """Add a node with one output. Given just a name, the output is like the first input."""
        if not isinstance(output, Tensor):
            assert inputs[0] is not None
            output = self.like(output, inputs[0])
        self.node(op_type, inputs, [output], options=options, custom_name=custom_name)
        return output

    def node(
        self,
        op_type: str,
        inputs: Sequence[Tensor | None],
        outputs: Sequence[Tensor],
        *,
        options: Mapping[str, Any] | None = None,
        custom_name: str | None = None,
    ) -> None:
        """Add a node with any number of outputs. `None` omits an input; options take graphs."""
        self.nodes.append(_Node(op_type, custom_name, inputs, outputs, options or {}))

    def outputs(self, *tensors: Tensor) -> None:
        """Set the graph's outputs."""
        self.results = list(tensors)


class Model:
    """A model under construction. Its first graph is the one that `invoke` runs."""

    def __init__(self) -> None:
        self._graphs: list[Graph] = []
        self._signatures: list[_Table] = []

    def graph(self, name: str | None = "main") -> Graph:
        """Add an empty subgraph."""
        self._graphs.append(Graph(len(self._graphs), name))
        return self._graphs[-1]

    def signature(
        self, key: str, graph: Graph, *, inputs: Mapping[str, Tensor], outputs: Mapping[str, Tensor]
    ) -> None:
        """Publish `graph` under `key`, with the signature's own names for its tensors."""
        maps = [
            [_Table(name, np.uint32(tensor.index)) for name, tensor in side.items()]
            for side in (inputs, outputs)
        ]
        self._signatures.append(_Table(*maps, key, None, np.uint32(graph.index)))

    def build(self) -> bytes:
        """Return the file's content, which is the same on every call."""
        codes: list[tuple[str, str | None]] = []
        buffers = [_Table()]  # buffer 0 is by convention empty
        graphs = [_graph_table(graph, codes, buffers) for graph in self._graphs]
        opcodes = [_opcode_table(*code) for code in codes]
        root = _Table(
            np.uint32(_SCHEMA_VERSION), opcodes, graphs, None, buffers, None, None, self._signatures
        )
        builder = flatbuffers.Builder()
        _write(builder, bytes(_SIMD_SLACK))  # written first, so it ends the file
        builder.Finish(_write(builder, root), file_identifier=b"TFL3")
        return bytes(builder.Output())


class _Table:
    """A flatbuffer table: its fields in the schema's order, with `None` for an absent one."""

    def __init__(self, *fields: Any) -> None:
        self.fields = fields


def _graph_table(
    graph: Graph, codes: list[tuple[str, str | None]], buffers: list[_Table]
) -> _Table:
    return _Table(
        [_tensor_table(tensor, buffers) for tensor in graph.tensors],
        _indices(graph.arguments),
        _indices(graph.results),
        [_node_table(node, codes) for node in graph.nodes],
        graph.name,
    )


def _tensor_table(tensor: Tensor, buffers: list[_Table]) -> _Table:
    buffer = 0
    if tensor.data is not None:
        buffer = len(buffers)
        buffers.append(_Table(tensor.data))
    quantization = None
    if tensor.quantization is not None:
        scale, zero_point = tensor.quantization
        quantization = _Table(None, None, np.float32([scale]), np.int64([zero_point]))
    signature = np.int32([-1 if size is None else size for size in tensor.shape])
    return _Table(
        np.abs(signature),
        np.int8(_TENSOR_TYPES[tensor.dtype]),
        np.uint32(buffer),
        tensor.name,
        quantization,
        np.uint8(tensor.variable),
        None,  # sparsity
        signature if None in tensor.shape else None,
        np.uint8(True),  # the rank is known
    )


def _node_table(node: _Node, codes: list[tuple[str, str | None]]) -> _Table:
    code = (node.op_type, node.custom_name)
    if code not in codes:
        codes.append(code)
    member, defaults = _OPTIONS.get(node.op_type, (0, {}))
    options = dict(defaults)
    for key, value in node.options.items():
        options[key] = type(defaults[key])(value.index if isinstance(value, Graph) else value)
    return _Table(
        np.uint32(codes.index(code)),
        _indices(node.inputs),
        _indices(node.outputs),
        np.uint8(member),
        _Table(*options.values()) if member else None,
    )


def _opcode_table(op_type: str, custom_name: str | None) -> _Table:
    code = _OPCODES[op_type]
    return _Table(np.int8(min(code, _LARGEST_SHORT_OPCODE)), custom_name, None, np.int32(code))


def _indices(tensors: Sequence[Tensor | None]) -> Any:
    return np.int32([-1 if tensor is None else tensor.index for tensor in tensors])


def _write(builder: flatbuffers.Builder, value: Any) -> int:
    """Write a string, bytes, array, table or list of tables, and return its offset."""
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, bytes):
        builder.Prep(_ALIGNMENT, len(value))
        return builder.CreateByteVector(value)
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value)
    if isinstance(value, _Table):
        return _write_table(builder, value)
    offsets = [_write(builder, item) for item in value]
    builder.StartVector(4, len(offsets), 4)
    for offset in reversed(offsets):
        builder.PrependUOffsetTRelative(offset)
    return builder.EndVector()


def _write_table(builder: flatbuffers.Builder, table: _Table) -> int:
    present = {slot: value for slot, value in enumerate(table.fields) if value is not None}
    offsets = {
        slot: _write(builder, value)
        for slot, value in present.items()
        if not isinstance(value, np.number)
    }
    builder.StartObject(len(table.fields))
    for slot, value in present.items():
        if slot in offsets:
            builder.PrependUOffsetTRelative(offsets[slot])
        else:
            getattr(builder, f"Prepend{value.dtype.name.capitalize()}")(value.item())
        builder.Slot(slot)
    return builder.EndObject()
