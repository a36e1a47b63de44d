"""Reads a snapshot's described runs; see native/recorder/described_runs.h."""

import functools
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, islice

from opscope import _native
from opscope._block.classes import names_in
from opscope._block.operator_table import OperatorTable
from opscope._errors import DamagedFileError
from opscope._profile.columns import ABSENT, present
from opscope._profile.described_run import DescribedRun
from opscope._profile.dimensions import Dimensions
from opscope._profile.limits import MAX_DIMENSIONS, TENSOR_BYTES_BITS
from opscope._profile.runs import InputShapes
from opscope._profile.shape_classes import Describe, label_of
from opscope._profile.tensor_spec import TensorSpec
from opscope._work.call import Call, Tensor
from opscope._work.describing import described_run
from opscope._work.live_bytes import Step

# An operator of a later call may have a tensor that its first call lacked.
_UNNAMED = Tensor(TensorSpec("", "unknown", ()), None)


def _numbers(text: bytes) -> Iterator[int]:
    """Yield the numbers of a text. Raise ValueError for one that no recorder would write."""
    number = shift = 0
    for byte in text:
        number |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            yield number
            number = shift = 0
        elif shift >= TENSOR_BYTES_BITS:
            raise ValueError("a number is too large")


def _take(numbers: Iterator[int], count: int) -> list[int]:
    taken = list(islice(numbers, min(count, MAX_DIMENSIONS)))
    if len(taken) != count:
        raise ValueError("the text is cut off")
    return taken


def _counted(numbers: Iterator[int]) -> list[int]:
    return _take(numbers, *_take(numbers, 1))


def _input_shapes(numbers: Iterator[int], inputs: Sequence[str]) -> InputShapes:
    words = iter(_counted(numbers))
    return {inputs[number]: tuple(_counted(words)) for number in words}


def _call(numbers: Iterator[int], first: Call) -> Call:
    inputs = {at: tensor for at, tensor in first.inputs.items() if tensor.is_weight}
    outputs: dict[int, Tensor] = {}
    for _ in range(*_take(numbers, 1)):
        position, is_written = divmod(_take(numbers, 1)[0], 2)
        shape = tuple(size - 1 if size else None for size in _counted(numbers))
        size, buffer = _take(numbers, 2)
        known = (first.outputs if is_written else first.inputs).get(position, _UNNAMED)
        spec = known.spec if known.spec.shape in (None, shape) else replace(known.spec, shape=shape)
        tensor = Tensor(spec, present(size - 1), False, known.is_result, buffer or None)
        (outputs if is_written else inputs)[position] = tensor
    return Call(first.op_type, inputs, outputs, first.attributes)


def _read(
    text: bytes,
    arena_bytes: int,
    inputs: Sequence[str],
    table: OperatorTable,
    listed: Container[int],
) -> DescribedRun | None:
    steps: dict[str, Step] = {}
    first_children: dict[int, int] = {}
    try:
        numbers = _numbers(text)
        shapes = _input_shapes(numbers, inputs)
        for op in numbers:
            if op not in listed:  # It has not run since `clear`.
                return None
            first_child = first_children.get(op, len(steps))
            steps[table.keys[op][0]] = Step(_call(numbers, table.first_call(op)), first_child)
            if (parent := table.parents[op]) != ABSENT:
                first_children.setdefault(parent, first_child)
    except (ValueError, IndexError, DamagedFileError):  # Damage here costs only the description.
        return None
    return described_run(shapes, steps, present(arena_bytes))


def described_runs(
    copy: "_native.Copy", declared: Dimensions, table: OperatorTable, listed: Container[int]
) -> dict[str, Describe]:
    """Return, by class, a function that reads its described run.

    Reading takes milliseconds, and a merge of many workers uses only one run of each class.
    `listed` has the ids of the profile's operators.
    """
    columns, texts = copy
    inputs, sizes = names_in(texts["input_names"]), columns["described.bytes"].tolist()
    found: dict[str, Describe] = {}
    for end, size, arena_bytes in zip(
        accumulate(sizes), sizes, columns["described.arena_bytes"].tolist(), strict=True
    ):
        text = texts["described.text"][end - size : end]
        try:
            label = label_of(declared, _input_shapes(_numbers(text), inputs))
        except (ValueError, IndexError):
            continue
        read = functools.partial(_read, text, arena_bytes, inputs, table, listed)
        found.setdefault(label, functools.cache(read))
    return found
