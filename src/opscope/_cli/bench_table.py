"""What `opscope bench` prints for several arms: one table, the shapes, and the verdicts."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from opscope._analysis.notices import oversubscription
from opscope._cli.bench_change import Change
from opscope._cli.bench_rounds import Measured
from opscope._cli.bench_shapes import described
from opscope._text.layout import WIDTH, fields, paragraph, table
from opscope._text.values import MISSING, duration
from opscope._words import counted, printable

Changes = Mapping[Measured, tuple[Measured, Change]]
"""For each arm that is not of the first model: the arm that it is compared with, and the change."""

_FIGURES = ("p50", "p99", "runs/s", "CPU/run")
_CHANGE = ("change", "noise")
# What the figures and a short model name leave for the column of sizes.
_WIDTH_OF_SIZES = WIDTH - 80


def name_of(measured: Measured) -> str:
    threads = [counted(measured.threads, "thread")] if measured.threads else []
    return ", ".join([measured.arm.label, *threads, *_sizes(measured)])


def _sizes(measured: Measured) -> list[str]:
    return [f"{name}={size}" for name, size in measured.arm.sizes.items()]


def comparison(arms: Sequence[Measured], changes: Changes, limit: float | None) -> str:
    notes = [*_inputs(arms), ("Measured", _method(arms, changes))]
    notes += [("Warning", text) for text in dict.fromkeys(_warnings(arms, changes))]
    parts = [_table(arms, changes), fields(notes)]
    if limit is not None:
        parts.append("\n".join(paragraph(line) for line in _verdicts(changes, limit)))
    return "\n\n".join(parts)


def _table(arms: Sequence[Measured], changes: Changes) -> str:
    headings = ["model", "threads", *_FIGURES, *(_CHANGE if changes else ())]
    if names := printable(", ".join(arms[0].arm.sizes)):
        # All the sizes share one column, so that many or long names cannot push the figures out.
        headings.insert(2, "sizes" if len(names) > _WIDTH_OF_SIZES or names in headings else names)
    rows = []
    for each in arms:
        sizes = [", ".join(map(str, each.arm.sizes.values()))] if names else []
        row = [each.arm.label, str(each.threads or MISSING), *sizes, *_figures(each)]
        if each in changes:
            _, change = changes[each]
            row += [f"{change.change:+,.1%}", _noise(change)]
        rows.append(row + [""] * (len(headings) - len(row)))
    return table(headings, rows, names=["model"])


def _figures(measured: Measured) -> list[str]:
    turns = measured.all_turns
    wall_ns = np.concatenate([turn.wall_ns for turn in turns])
    is_alone = measured.threads == 1
    cpu_ns = sum(int(turn.thread_ns.sum()) if is_alone else turn.process_ns for turn in turns)
    per_second = len(wall_ns) * 1e9 / max(int(wall_ns.sum()), 1)
    return [
        duration(float(np.percentile(wall_ns, 50))),
        duration(float(np.percentile(wall_ns, 99))),
        f"{per_second:,.0f}" if per_second >= 99.95 else f"{per_second:#.3g}",
        duration(cpu_ns / len(wall_ns)),
    ]


def _noise(change: Change) -> str:
    return f"{change.noise:,.1%}" if math.isfinite(change.noise) else "unknown"


def _inputs(arms: Sequence[Measured]) -> Iterator[tuple[str, str]]:
    """Yield the shapes for each combination of sizes. Models are named only where they differ."""
    by_sizes: dict[tuple[str, ...], dict[str, str]] = {}
    for each in arms:
        by_sizes.setdefault(tuple(_sizes(each)), {})[each.arm.label] = described(each.shapes)
    for sizes, by_model in by_sizes.items():
        are_alike = len(set(by_model.values())) == 1
        for label, shapes in list(by_model.items())[: 1 if are_alike else None]:
            subject = ", ".join(sizes if are_alike else (label, *sizes))
            yield "Shapes", f"{subject}: {shapes}" if subject else shapes


def _method(arms: Sequence[Measured], changes: Changes) -> str:
    fewest, most = min(each.runs for each in arms), max(each.runs for each in arms)
    runs = ("" if fewest == most else f"{fewest:,} to ") + counted(most, "run")
    sessions, rounds = len(arms[0].turns), len(arms[0].all_turns)
    text = f"{runs} for each row, in {counted(sessions, 'session')} and {counted(rounds, 'round')}."
    if not changes:
        return text
    clocks = {"CPU time" if change.by_cpu_time else "wall time" for _, change in changes.values()}
    clock = clocks.pop() if len(clocks) == 1 else "CPU time where one thread did all the work"
    return f"{text} The change is from {arms[0].arm.label}, in {clock}."


def _warnings(arms: Sequence[Measured], changes: Changes) -> Iterator[str]:
    for each in arms:
        if warning := oversubscription(each.threads, each.profiles[0].cpus_allowed):
            yield warning
    for each, (reference, _) in changes.items():
        pair = f"{reference.arm.label} and {each.arm.label}"
        if sorted(each.shapes.values()) != sorted(reference.shapes.values()):
            yield f"{pair} ran on inputs of different shapes."
        if each.threads != reference.threads:
            yield f"{pair} ran on different numbers of threads. Give --threads."


def _verdicts(changes: Changes, limit: float) -> Iterator[str]:
    for each, (_, change) in changes.items():
        subject = f"{change.change:+,.1%}{' in CPU time' if change.by_cpu_time else ''}"
        if len(changes) > 1:
            subject += f" ({name_of(each)})"
        side = "above" if change.change > limit else "within"
        fact = f"{subject} is {side} the limit of {100 * limit:g}%"
        verdict = change.verdict(limit)
        if verdict == "inconclusive":
            yield f"INCONCLUSIVE: {fact}, but {_doubt(change, limit)}"
        else:
            yield f"{'FAILED' if verdict == 'failed' else 'Passed'}: {fact}."


def _doubt(change: Change, limit: float) -> str:
    if not math.isfinite(change.noise):
        return "there are too few runs to measure the noise. Give more --runs."
    doubt = f"hide a slowdown of {change.change + change.noise:,.1%}"
    return (
        f"noise could {'explain that' if change.change > limit else doubt}. "
        "Measure for longer with --seconds, or on a quieter machine."
    )
