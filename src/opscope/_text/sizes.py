"""The summary's tables of shape classes, and short labels for narrow columns."""

import re
from collections.abc import Sequence

from rich.cells import cell_len

from opscope._analysis.layers import LayerGroup
from opscope._analysis.size_totals import SizeTotals
from opscope._profile.data import TimeUnit
from opscope._profile.shape_classes import ShapeClass
from opscope._profile.stats import Stats, sum_stats
from opscope._text.layout import paragraph, section, table
from opscope._text.values import duration, share, shorten_apart
from opscope._words import counted, printable

_FIGURES = ("runs", "p50", "p99", "share")
_LABEL_WIDTH = 64
_MIN_NAME_WIDTH = 9
_PART = re.compile(r"(.{1,400}?)([=≤]\d+)(?:, |$)")


def short_labels(labels: Sequence[str], width: int) -> list[str]:
    """Try to fit labels into `width` cells, and keep the sizes that tell them apart.

    First "..." replaces the dimensions that tell nothing: those that are the same in every label,
    and those that always equal an earlier dimension. Then the names of the others are shortened.
    """
    short = [printable(label) for label in labels]
    if _fit(short, width):
        return short
    sizes = {label: found for label in short if (found := dict(_PART.findall(label)))}
    firsts: dict[tuple[str | None, ...], str] = {}
    for name in {name: None for each in sizes.values() for name in each}:
        column = tuple(each.get(name) for each in sizes.values())
        if len(set(column)) > 1 or len(column) == 1:
            firsts.setdefault(column, name)

    def shortened(label: str, names: dict[str, str]) -> str:
        parts = [names[name] + size for name, size in sizes.get(label, {}).items() if name in names]
        return ", ".join(parts + ["..."] * (len(parts) < len(sizes[label]))) if parts else label

    kept = list(firsts.values())
    for name_width in range(max(width, _MIN_NAME_WIDTH), _MIN_NAME_WIDTH - 1, -1):
        names = dict(zip(kept, shorten_apart(kept, name_width), strict=True))
        if _fit(result := [shortened(label, names) for label in short], width):
            break
    return result


def _fit(labels: Sequence[str], width: int) -> bool:
    return all(cell_len(label) <= width for label in labels)


def sizes_table(sizes: SizeTotals, max_rows: int, unit: TimeUnit) -> str:
    """Return the costliest classes. One row adds up those that do not fit."""
    count = len(sizes.classes) if len(sizes.classes) <= max_rows else max_rows - 1
    shown, rest = sizes.classes[:count], sizes.classes[count:]
    labels = short_labels([each.label for each in sizes.classes], _LABEL_WIDTH)
    named = [(label, each.latency) for label, each in zip(labels, shown, strict=False)]
    if rest:
        named.append((f"({len(rest):,} more)", sum_stats([each.latency for each in rest])))
    rows = [(label, *_figures(sizes, latency, unit)) for label, latency in named + _unsized(sizes)]
    title = "Sizes" + _scope(sizes)
    return table((title, *_FIGURES), rows, names=(title,))


def sizes_section(sizes: SizeTotals, groups: Sequence[LayerGroup], unit: TimeUnit) -> str:
    """Return every class. Its label has a line of its own, so that no label is shortened."""
    classes = [*sizes.classes, *(ShapeClass(*each, {}) for each in _unsized(sizes))]
    last = "costliest operator, and its share of the operators' time" if sizes.is_lifetime else ""
    rows = [
        ("", *_figures(sizes, each.latency, unit), _costliest(each, groups)) for each in classes
    ]
    heading, *lines = table(("  ", *_FIGURES, last), rows, names=(last,)).split("\n")
    pairs = zip(classes, lines, strict=True)
    blocks = (f"{paragraph(each.label)}\n{line}" for each, line in pairs)
    return section("By size" + _scope(sizes), heading, *blocks)


def _scope(sizes: SizeTotals) -> str:
    return "" if sizes.is_lifetime else f", in the latest {counted(sizes.runs, 'run')}"


def _unsized(sizes: SizeTotals) -> list[tuple[str, Stats]]:
    runs = sizes.runs - sum(each.latency.count for each in sizes.classes)
    ns = sizes.total_ns - sum(each.latency.total_ns for each in sizes.classes)
    return [("(size not recorded)", Stats(runs, ns))] if runs > 0 else []


def _figures(sizes: SizeTotals, latency: Stats, unit: TimeUnit) -> tuple[str, ...]:
    p50, p99 = (duration(latency.percentile(q), unit) for q in (50, 99))
    return f"{latency.count:,}", p50, p99, share(latency.total_ns, sizes.total_ns)


def _costliest(shape_class: ShapeClass, groups: Sequence[LayerGroup]) -> str:
    def own_ns(group: LayerGroup) -> int:
        return sum(shape_class.operator_ns.get(each.name, 0) for each in group.operators)

    if not shape_class.operator_ns:
        return ""
    group = max(groups, key=own_ns)
    whole_ns = sum(shape_class.operator_ns.values())
    return f"{group.label}  {share(own_ns(group), whole_ns)}"
