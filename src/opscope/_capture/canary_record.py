"""Records a canary, and reads back what was recorded.

Every recording process runs a self-check. So this reads the few columns that it needs by itself,
and the code that builds profiles is not imported.
"""

from typing import NamedTuple

from opscope import _native


def canary_recorder() -> _native.Recorder:
    return _native.Recorder.allocate(_native.estimated_size(8, has_loops=True), 32, 1)


class CanaryOperator(NamedTuple):
    name: str
    op_type: str
    placement: str
    parent: str | None
    sources: list[str]
    inputs: list[tuple[str, str, list[int]]]  # The name, the type and the shape of each.
    outputs: list[tuple[str, str, list[int]]]


def recorded(recorder: _native.Recorder) -> tuple[list[CanaryOperator], list[str]]:
    """Return the operators in the order of their first starts, and the name of each event.

    The events are in the order of their ends.
    """
    ((arrays, texts),) = recorder.snapshots()
    columns = {name: column.tolist() for name, column in arrays.items()}

    def fields(op: int, part: str) -> list[str]:
        start, size = (columns[f"operator.{part}_{x}"][op] for x in ("at", "bytes"))
        pieces = texts["text"][start : start + size].split(_native.FIELD_SEPARATOR)[:-1]
        return [piece.decode() for piece in pieces]

    def tensors(texts: list[str]) -> list[tuple[str, str, list[int]]]:
        shapes = [list(map(int, shape.split())) for shape in texts[2::5]]
        return list(zip(texts[::5], texts[1::5], shapes, strict=True))

    def operator(op: int) -> CanaryOperator:
        name, op_type, placement, *sources = fields(op, "description")
        parent = columns["operator.parent"][op]
        inputs, outputs = (tensors(fields(op, part)) for part in ("inputs", "outputs"))
        parent_name = names[parent] if parent >= 0 else None
        return CanaryOperator(name, op_type, placement, parent_name, sources, inputs, outputs)

    order = columns["operator.order"]
    names = [fields(op, "description")[0] for op in range(len(order))]
    timed = [op for op, count in enumerate(columns["totals.count"][1:]) if count]
    operators = [operator(op) for op in sorted(timed, key=order.__getitem__)]
    return operators, [names[op] for op in columns["event.operator"]]
