"""Reads and checks a model's graphs. TFLite Micro itself keeps no names and checks no indices."""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from opscope._backends.tflite.tensors import with_unique_names
from opscope._profile.tensor_spec import dtype_named
from opscope._words import text_of

_Item = TypeVar("_Item")
_OMITTED = -1
_WIDEST_ELEMENT_BYTES = 8
MAX_ARENA_BYTES = 2**31 - 1  # The runtime's memory planner uses 32-bit ints.
_MAX_NESTING = 100
# The offset of `operators`, the fourth field, in a SubGraph's FlatBuffers vtable.
_OPERATORS_FIELD = 10
# For each operator that calls subgraphs, the fields of its options that name those subgraphs.
_CALLS = {
    b"IF": ("thenSubgraphIndex", "elseSubgraphIndex"),
    b"WHILE": ("condSubgraphIndex", "bodySubgraphIndex"),
    b"CALL_ONCE": ("initSubgraphIndex",),
}
_ATTRIBUTES = {"strides": ("strideH", "strideW"), "adj_x": ("adjX",), "adj_y": ("adjY",)}
_WITHOUT_INPUTS = (b"CALL_ONCE", b"VAR_HANDLE")
_WITHOUT_OUTPUTS = (b"ASSIGN_VARIABLE", *_CALLS)


@dataclass(frozen=True)
class Tensor:
    name: bytes
    dtype: str
    shape: tuple[int, ...]
    quantization: tuple[float, int] | None
    channels: int  # The number of quantisation scales.
    number: int  # Among the tensors of all subgraphs.
    stored_bytes: int  # Of its data in the file.
    is_weight: bool
    is_result: bool  # It is an output of the model.

    @property
    def is_plain(self) -> bool:
        dtype = dtype_named(self.dtype)
        return not isinstance(dtype, str) and not dtype.hasobject

    @property
    def most_bytes(self) -> int:
        size = getattr(dtype_named(self.dtype), "itemsize", _WIDEST_ELEMENT_BYTES)
        return size * math.prod(self.shape)

    @property
    def size_bytes(self) -> int | None:
        if self.is_weight:
            return self.stored_bytes
        return self.most_bytes if self.is_plain else None


@dataclass(frozen=True)
class Node:
    subgraph: int
    index: int
    name: bytes
    op_type: bytes
    code: int
    is_custom: bool
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    calls: tuple[int, ...]  # The subgraphs that this node calls.
    input_positions: tuple[int, ...]  # Omitted inputs are counted, and are not in `inputs`.
    attributes: tuple[tuple[str, tuple[int, ...]], ...]


def _item(items: Sequence[_Item] | None, index: int, what: str) -> _Item:
    if items is None or not 0 <= index < len(items):
        raise ValueError(f"it refers to {what} {index}, which it does not have")
    return items[index]


def _numbers(vector: Any) -> list[int]:
    return [] if vector is None else [int(number) for number in vector]


def _names_in(enumeration: type) -> dict[int, str]:
    return {code: name for name, code in vars(enumeration).items() if name.isupper()}


def _text(name: bytes | None) -> str:
    return text_of(name or b"")


def _attributes(options: Any) -> tuple[tuple[str, tuple[int, ...]], ...]:
    """Return a node's options that matter, by the names that native/tflite/attributes.cc gives."""
    return tuple(
        (name, tuple(int(getattr(options, field)) for field in fields))
        for name, fields in _ATTRIBUTES.items()
        if hasattr(options, fields[0])
    )


def _check_nesting(nodes: Sequence[Node]) -> None:
    """Reject recursive or very deep subgraph calls. The runtime's loader recurses into them."""
    calls = {(node.subgraph, called) for node in nodes for called in node.calls}
    reached = {0}
    for _ in range(_MAX_NESTING + 1):
        reached = {called for caller, called in calls if caller in reached}
        if not reached:
            return
    raise ValueError(f"its subgraphs call themselves, or nest over {_MAX_NESTING} deep")


class Graphs:
    """A model's tensors and nodes.

    For a damaged file, the constructor raises ValueError, or whatever the FlatBuffers reader
    raises.
    """

    def __init__(self, module: Any, content: bytes) -> None:
        self._module = module
        self.content = content
        self._model = model = module.convert_bytearray_to_object(content)
        self._tensor_types = _names_in(module.schema_fb.TensorType)
        self._operator_types = _names_in(module.schema_fb.BuiltinOperator)
        self._is_compressed = any(
            entry.name == b"COMPRESSION_METADATA" for entry in model.metadata or ()
        )
        self._taken: set[bytes] = set()
        self._details: tuple[list[Any], list[Any]] | None = None

        main = _item(model.subgraphs, 0, "subgraph")
        self.has_subgraphs = len(model.subgraphs) > 1
        self.tensors: list[Tensor] = []
        self.nodes: list[Node] = []
        for number, subgraph in enumerate(model.subgraphs):
            if subgraph.tensors is None:
                raise ValueError(f"subgraph {number} has no list of tensors")
            results = set(_numbers(subgraph.outputs) if number == 0 else ())
            tensors = [
                self._tensor(tensor, len(self.tensors) + index, index in results)
                for index, tensor in enumerate(subgraph.tensors)
            ]
            for end in (*_numbers(subgraph.inputs), *_numbers(subgraph.outputs)):
                _item(tensors, end, "tensor")
            self.tensors += tensors
            self.nodes += (
                self._node(number, index, operator, tensors)
                for index, operator in enumerate(subgraph.operators or ())
            )
        _check_nesting(self.nodes)
        self.resource_variables: int = module.count_resource_variables(model)

        signatures = [each for each in model.signatureDefs or () if each.subgraphIndex == 0]
        signature = min(signatures, key=lambda each: each.signatureKey or b"", default=None)
        # These map a name to a position among the main graph's inputs or outputs, and the tensor.
        self.inputs = self._ends(main.inputs, signature and (signature.inputs or []), "input")
        self.outputs = self._ends(main.outputs, signature and (signature.outputs or []), "output")

    def details(self, stock: Any) -> tuple[list[Any], list[Any]]:
        """Return the runtime's details of the inputs and of the outputs, by position.

        They are the same for every interpreter of the model. They are requested only once, because
        the wheel leaks memory on each request.
        """
        if self._details is None:
            main = self._model.subgraphs[0]
            self._details = (
                list(map(stock.GetInputTensorDetails, range(len(_numbers(main.inputs))))),
                list(map(stock.GetOutputTensorDetails, range(len(_numbers(main.outputs))))),
            )
        return self._details

    def cut_to(self, count: int) -> bytes:
        """Return the file with only the first `count` nodes that the runtime would prepare."""
        content = bytearray(self.content)
        model = self._module.schema_fb.Model.GetRootAs(self.content)
        for number in {node.subgraph for node in self.nodes[count:]}:
            table = model.Subgraphs(number)._tab
            length_at = table.Vector(table.Offset(_OPERATORS_FIELD)) - 4
            kept = sum(node.subgraph == number for node in self.nodes[:count])
            struct.pack_into("<I", content, length_at, kept)
        return bytes(content)

    def _tensor(self, stored: Any, number: int, is_result: bool) -> Tensor:
        quantization, given = None, stored.quantization
        scales = [] if given is None or given.scale is None else given.scale
        if len(scales) == 1 and scales[0]:
            quantization = float(scales[0]), next(iter(_numbers(given.zeroPoint)), 0)
        dtype = self._tensor_types.get(stored.type, "unknown").lower().replace("_", "")
        shape = tuple(_numbers(stored.shape))
        buffer = _item(self._model.buffers, stored.buffer, "buffer")
        held = 0 if buffer.data is None else len(buffer.data)
        is_weight = held > 0 and not stored.isVariable
        name = stored.name or b""
        tensor = Tensor(
            name, dtype, shape, quantization, len(scales), number, held, is_weight, is_result
        )
        if any(size < 0 for size in tensor.shape):
            raise ValueError(f"tensor {_text(tensor.name)!r} has a negative size")
        if tensor.most_bytes > MAX_ARENA_BYTES:
            raise ValueError(f"tensor {_text(tensor.name)!r} is larger than any arena")
        if quantization and not 0 < quantization[0] < math.inf:
            raise ValueError(f"tensor {_text(tensor.name)!r} has a scale of {quantization[0]}")
        if buffer.offset > 1:  # The runtime would treat this tensor as having no data.
            raise ValueError("its weights are stored after its flatbuffer, where they are not read")
        is_dense = tensor.is_plain and stored.sparsity is None and not self._is_compressed
        if is_dense and 0 < held < tensor.most_bytes:
            raise ValueError(f"tensor {_text(tensor.name)!r} has less data than its shape needs")
        return tensor

    def _node(self, subgraph: int, index: int, operator: Any, tensors: list[Tensor]) -> Node:
        opcode = _item(self._model.operatorCodes, operator.opcodeIndex, "operator code")
        code = self._module.get_builtin_code_from_operator_code(opcode)
        op_type = self._operator_types.get(code, f"BUILTIN_{code}").encode()
        is_custom = op_type == b"CUSTOM"
        if is_custom:
            op_type = opcode.customCode or op_type
        inputs, outputs, _ = (
            [_item(tensors, number, "tensor") for number in _numbers(side) if number != _OMITTED]
            for side in (operator.inputs, operator.outputs, operator.intermediates)
        )
        what = f"its {_text(op_type)} at node {index}"
        if not is_custom and not op_type.startswith(b"BUILTIN_"):
            if op_type not in _WITHOUT_INPUTS and _numbers(operator.inputs)[:1] in ([], [_OMITTED]):
                raise ValueError(f"{what} has no first input")
            if op_type not in _WITHOUT_OUTPUTS and not outputs:
                raise ValueError(f"{what} has no output")
        if _OMITTED in (*_numbers(operator.outputs), *_numbers(operator.intermediates)):
            raise ValueError(f"{what} omits a tensor that it writes")
        fields = () if is_custom else _CALLS.get(op_type, ())
        calls = tuple(getattr(operator.builtinOptions, field, _OMITTED) for field in fields)
        for called in calls:
            _item(self._model.subgraphs, called, "subgraph")

        # These names must match the names that native/tflite/graph.cc gives.
        plain = (outputs[0].name if outputs else b"") or b"%s_%d" % (op_type, index)
        name, copy = plain, 1
        while name in self._taken:
            copy += 1
            name = b"%s#%d" % (plain, copy)
        self._taken.add(name)
        return Node(
            subgraph,
            index,
            name,
            op_type,
            code,
            is_custom,
            tuple(inputs),
            tuple(outputs),
            calls,
            tuple(at for at, each in enumerate(_numbers(operator.inputs)) if each != _OMITTED),
            _attributes(operator.builtinOptions),
        )

    def _ends(self, vector: Any, signed: Any, kind: str) -> dict[str, tuple[int, Tensor]]:
        numbers = _numbers(vector)
        if signed is None:
            names = [_text(self.tensors[number].name) for number in numbers]
            named = with_unique_names(zip(names, numbers, strict=True), kind)
        else:
            named = dict(sorted((_text(entry.name), entry.tensorIndex) for entry in signed))
        if not set(named.values()) <= set(numbers):
            raise ValueError(f"its signature names an {kind} that its graph does not have")
        return {name: (numbers.index(n), self.tensors[n]) for name, n in named.items()}
