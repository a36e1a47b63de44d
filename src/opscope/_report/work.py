"""What the page says of operators beyond their times: known names, rates, peaks and advice."""

from opscope._analysis.arithmetic import arithmetic_of
from opscope._analysis.rates import class_rates, peak_flops
from opscope._profile.data import ProfileData
from opscope._profile.operator import positions_by_name
from opscope._profile.operator_names import known_name
from opscope._profile.shape_classes import ClassRow
from opscope._report.explanations import Content
from opscope._text.advice import advice_texts
from opscope._words import printable

_LINKED_OPERATORS = 3


def work_of(profile: ProfileData) -> Content:
    has_int8 = any(arithmetic_of(each) == "int8" for each in profile.operators)
    return {
        "known_names": [
            None if (name := known_name(each)) == each.name else printable(name)
            for each in profile.operators
        ],
        "rates": [_rates(profile, row) for row in profile.classes],
        "peak_flops": {
            "float32": peak_flops(profile),
            "int8": peak_flops(profile, "int8") if has_int8 else None,
        },
        "advice": _advice(profile),
    }


def _rates(profile: ProfileData, row: ClassRow) -> Content | None:
    """The lists follow the calls of the class's described run, which already has their work."""
    rates = class_rates(profile, row)
    if rates is None or (run := row.described) is None:
        return None
    found = [rates.by_name.get(name) for name in run.calls]
    return {
        "runs": rates.runs,
        "ns": [rate and rate.ns for rate in found],
        "share_of_peak": [rate and rate.share_of_peak for rate in found],
    }


def _advice(profile: ProfileData) -> list[Content]:
    positions = positions_by_name(profile.operators)
    return [
        {
            "headline": each.headline,
            "text": each.paragraph.removesuffix(each.command or "").rstrip(),
            "command": each.command,
            "operators": [positions[op.name] for op in each.operators[:_LINKED_OPERATORS]],
        }
        for each in advice_texts(profile)
    ]
