"""The summary's words on how fast operators do their work, and on what takes the memory."""

from collections.abc import Sequence

from opscope._analysis.rates import ClassRates, Rate, peak_flops
from opscope._profile.data import ProfileData
from opscope._profile.described_run import DescribedRun
from opscope._profile.operator import Operator, positions_by_name
from opscope._profile.operator_names import known_name
from opscope._profile.shape_classes import FIXED
from opscope._profile.tensor_spec import dtype_name, shape_text, shapes_text
from opscope._text.layout import LESSER_NAME_WIDTH, paragraph, section, table
from opscope._text.sizes import short_labels
from opscope._text.values import MISSING, duration, flops, rate_text, shorten, size
from opscope._words import counted, printable

_COSTLIEST = 10
_LARGEST = 5
_NAME_WIDTH = 44


def joint_rate(rates: ClassRates | None, operators: Sequence[Operator]) -> str:
    """The FLOPs a second of several operators together. It is empty unless each has a rate."""
    found = [rates.by_name.get(each.name) for each in operators] if rates else [None]
    parts = [rate for rate in found if rate and rate.flops]
    if len(parts) < len(found):
        return ""
    ns = sum(rate.ns for rate in parts)
    shares = [rate.share_of_peak * rate.ns / ns for rate in parts if rate.share_of_peak]
    whole = sum(rate.flops or 0 for rate in parts)
    share = sum(shares) if len(shares) == len(parts) else None
    return rate_text(Rate(operators[0], whole, None, ns, share))


def work_section(profile: ProfileData, rates: ClassRates | None) -> list[str]:
    if rates is None:
        return []
    known = (rate for rate in rates.by_name.values() if rate.flops or rate.moved_bytes)
    rows = [
        (
            known_name(rate.operator),
            rate.operator.op_type or MISSING,
            duration(rate.ns),
            flops(rate.flops),
            size(rate.moved_bytes),
            rate_text(rate),
        )
        for rate in sorted(known, key=lambda rate: -rate.ns)[:_COSTLIEST]
    ]
    if not rows:
        return []
    shapes = shapes_text(rates.input_shapes.items())
    text = f"Medians of {counted(rates.runs, 'run')}" + (f" with {shapes}." if shapes else ".")
    if peak := peak_flops(profile):
        text += f" This machine's peak in float32 was {flops(peak)}/s."
    headings = ("operator", "type", "call", "work", "bytes", "rate")
    return [section("Work", table(headings, rows, names=headings[:2]), paragraph(text))]


def _peak_operator(profile: ProfileData, run: DescribedRun) -> str:
    at = positions_by_name(profile.operators).get(run.peak_operator or "")
    return MISSING if at is None else known_name(profile.operators[at])


def _described(profile: ProfileData) -> list[tuple[str, DescribedRun]]:
    """The classes that have a figure of memory. The one that needs the most is first."""
    runs = ((row.label, row.described) for row in profile.classes)
    known = [(label, run) for label, run in runs if run and (run.peak_bytes or run.arena_bytes)]
    return sorted(known, key=lambda pair: (-(pair[1].peak_bytes or 0), -(pair[1].arena_bytes or 0)))


def memory_text(profile: ProfileData) -> str | None:
    """One line on the class that needs the most memory."""
    if not (known := _described(profile)):
        return None
    run = known[0][1]
    parts = []
    if run.peak_bytes:
        name = shorten(printable(_peak_operator(profile, run)), _NAME_WIDTH)
        parts.append(f'{size(run.peak_bytes)} live at "{name}"')
    if run.arena_bytes:
        parts.append(f"the arena holds {size(run.arena_bytes)}")
    return "; ".join(parts)


def memory_section(profile: ProfileData) -> list[str]:
    parts = []
    if known := _described(profile):
        labels = short_labels([label for label, _ in known], LESSER_NAME_WIDTH)
        rows = [
            (label, size(run.peak_bytes), size(run.arena_bytes), _peak_operator(profile, run))
            for label, (_, run) in zip(labels, known, strict=True)
        ]
        headings = ("size", "live peak", "arena", "operator at the peak")
        parts.append(table(headings, rows, names=(headings[3], headings[0])))
        parts += _peak_tensors(*known[0])
    writers = [each for each in profile.operators if each.output_bytes]
    largest = [
        (known_name(each), each.op_type or MISSING, size(each.output_bytes))
        for each in sorted(writers, key=lambda each: -(each.output_bytes or 0))[:_LARGEST]
    ]
    if largest:
        titles = ("Largest outputs, in each operator's first call", "type", "written")
        parts.append(table(titles, largest, names=titles[:2]))
    return [section("Memory", "\n\n".join(parts))] if parts else []


def _peak_tensors(label: str, run: DescribedRun) -> list[str]:
    rows = [
        (spec.name, dtype_name(spec.dtype), shape_text(spec.shape or ()), size(count))
        for spec, count in run.peak_tensors
    ]
    if not rows:
        return []
    headings = ("Largest tensors at the peak", "type", "shape", "bytes")
    text = "Live bytes leave out the model's inputs and weights, and the scratch of kernels."
    if label != FIXED:
        text = f"These are of a run with {shapes_text(run.input_shapes.items())}. {text}"
    return [f"{table(headings, rows, names=headings[:3])}\n{paragraph(text)}"]
