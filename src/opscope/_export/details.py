"""The details of a run or an operator that exports show, such as the `args` of a trace event."""

from collections.abc import Iterable, Mapping

from opscope._export.timeline import Span
from opscope._profile.operator import Operator
from opscope._profile.runs import is_abandoned, is_launch_only
from opscope._profile.tensor_spec import TensorSpec, dtype_name, shape_text, shapes_text

Details = dict[str, object]
NO_START = {"start": "not measured: laid end to end"}


def of_run(span: Span) -> Details:
    run = span.kept.run
    details = {
        "model": span.kept.model,
        "id": run.id,
        "tag": run.tag,
        "trace_id": run.trace_id,
        "started_at": run.started_at and run.started_at.isoformat(),
        "input_shapes": shapes_text(run.input_shapes.items()) or None,
        "error": run.error,
        "idle_ns": run.idle_ns,
        "cpu_ns": run.cpu_ns,
        "concurrency": run.concurrency,
        "slow": span.kept.is_slow or None,
        "sampled": run.sampled or None,
        "truncated": run.truncated or None,
        "launch_only": is_launch_only(run) or None,
        "end": "not measured: as far as it is known to have got" if is_abandoned(run) else None,
    }
    return _known(details)


def of_operator(operator: Operator, model: str | None) -> Details:
    details = {
        "model": model,
        "op_type": operator.op_type,
        "node": operator.index,
        "placement": operator.placement,
        "timed_on": operator.timed_on,
    }
    return _known(details)


def inputs_text(operator: Operator) -> str | None:
    return tensors_text(operator.inputs)


def tensors_text(specs: Iterable[TensorSpec]) -> str | None:
    texts = (
        dtype_name(each.dtype) + ("" if each.shape is None else shape_text(each.shape))
        for each in specs
    )
    return ", ".join(texts) or None


def _known(details: Mapping[str, object]) -> Details:
    return {key: value for key, value in details.items() if value is not None}
