"""The sentences and table lines of a diff. The text, Markdown and HTML outputs all use them."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from opscope._analysis.changes import MAX_UNPAIRED, Changes, ClassChange, Row
from opscope._analysis.estimates import STRETCHES
from opscope._analysis.slowdown import RUN_FLOOR
from opscope._profile.data import ProfileData
from opscope._profile.operator_names import known_name
from opscope._text.diff_work import shown_name
from opscope._text.values import MISSING, duration, shorten
from opscope._words import counted, printable

TOP = 15
FIGURES = ("before", "after", "change", "%")
_NAMED = 4
_MIN_CLASSES_LISTED = 5
_MAX_NAME_WIDTH = 60
_MATCHES = {
    "name": "by name",
    "sources": "through their sources",
    "order": "by type and order of execution",
    "type": "by type",
}


class Line(NamedTuple):
    """A line of a table. `name` and `was` may hold text from a profile, so they need escaping."""

    name: str
    was: str  # The names of the matched operators in the profile before, if the names differ.
    # The second column: an operator's family, a family's number of operators, or a class's runs.
    kind: str
    figures: tuple[str, ...]
    note: str


class DiffWording:
    def __init__(self, changes: Changes) -> None:
        self._changes = changes

    def sides(self) -> list[tuple[str, str]]:
        changes = self._changes
        return [
            ("Before", _described(changes.before, changes.run_counts[0])),
            ("After", _described(changes.after, changes.run_counts[1])),
        ]

    def verdict(self) -> str:
        run = self._changes.run
        is_timed = self._changes.before.latency.count or self._changes.after.latency.count
        subject = "A typical run" if is_timed else "A run's operators"
        span = f"from {self._time(run.before_ns)} to {self._time(run.after_ns)}"
        change = _percent(run)
        if run.verdict == "faster" and run.before_ns >= 1.2 * run.after_ns > 0:
            change += f", {run.before_ns / run.after_ns:,.2f}x as fast"
        word = "No change beyond noise" if run.verdict == "noise" else run.verdict.capitalize()
        text = f"{word}. {subject} went {span} ({change}). Noise is {self._noise()}."
        changes, judged = self._changes, self._changes.slowdown
        if changes.unpaired == 1:
            return f"Not comparable: the sizes differ. {subject} went {span} ({change})."
        if (count := sum(each.row is not None for each in changes.classes)) > 1:
            text += (
                f" It is a mean of {count:,} shape classes, with the same weights on both sides."
            )
        if changes.is_by_cpu_time:
            text += (
                f" CPU time decides what is noise: it went from {self._time(judged.before_ns)} to "
                f"{self._time(judged.after_ns)} ({_signed_percent(judged.change)}), and its own "
                f"noise is {judged.noise:.0%}."
            )
        return text

    def judgement(self, limit: float) -> str:
        changes, stated = self._changes, f"the limit of {100 * limit:g}%"
        verdict, change = changes.verdict(limit), _signed_percent(changes.slowdown.change)
        if changes.is_by_cpu_time:
            change += " in CPU time"
        elif change != _percent(changes.run):
            change += " at equal sizes"
        if verdict == "failed":
            return f"FAILED: {change} is above {stated}."
        if verdict == "passed":
            return f"Passed: {change} is within {stated}."
        return f"INCONCLUSIVE: {self._doubt(limit, change, stated)}"

    def _doubt(self, limit: float, change: str, stated: str) -> str:
        """Say why the verdict is inconclusive, and what would settle it."""
        changes, judged = self._changes, self._changes.slowdown
        if changes.unpaired > MAX_UNPAIRED:
            return (
                f"{changes.unpaired:.0%} of one side's time is in sizes that the other side did "
                "not run. Record both sides with the same sizes."
            )
        if changes.has_launch_only_runs:
            return (
                f"{change} may cover only the launch of the work. Record with an output that is "
                "copied to the host."
            )
        if judged.change > limit:
            doubt = f"{change} is above {stated}, but noise could explain that."
        else:
            most = f"{judged.at_most(limit):.1%}"
            doubt = f"{change} is within {stated}, but noise could hide a slowdown of {most}."
        if min(changes.run_counts) < STRETCHES:
            return f"{doubt} Record more runs."
        if limit < RUN_FLOOR:
            return f"{doubt} Two recordings of one model can differ by {RUN_FLOOR:.0%}."
        return f"{doubt} Record for longer, or on a quieter machine."

    def percentiles(self) -> str:
        before, after = self._changes.before.latency, self._changes.after.latency
        pairs = {f"p{q}": (before.percentile(q), after.percentile(q)) for q in (50, 90, 99)}
        return ", ".join(
            f"{name} {self._time(was)} -> {self._time(now)}"
            for name, (was, now) in pairs.items()
            if was is not None and now is not None
        )

    def classes(self, top: int | None = None) -> list[Line]:
        """Return a line for each shape class, or none if there is only one class.

        A line has the time of a typical run of its class, so the lines do not add up.
        """
        classes = self._changes.classes
        if len(classes) < 2:
            return []
        listed = classes if top is None else classes[: max(top, _MIN_CLASSES_LISTED)]
        lines = [self._class_line(each) for each in listed]
        if rest := classes[len(listed) :]:
            runs = _from_to(*(sum(each.runs[side] for each in rest) for side in (0, 1)))
            lines.append(Line(f"({len(rest):,} more)", "", runs, ("",) * len(FIGURES), ""))
        return lines

    def has_operators(self) -> bool:
        return bool(self._changes.before.operators and self._changes.after.operators)

    def families(self) -> list[Line]:
        lines = [
            Line(row.name, "", _counts(row), self._figures(row), _noise_note(row))
            for row in self._changes.families
        ]
        return [*lines, self._total(_counts(self._changes.run))]

    def operators(self, top: int | None) -> list[Line]:
        """Return a line for each of the `top` largest changes, and then sums of the other rows.

        The lines still add up to the last line, which is the total. If `top` is None, every row
        gets a line.
        """
        rows = self._changes.rows
        changed = [row for row in rows if row.verdict != "noise"]
        steady = [row for row in rows if row.verdict == "noise"]
        if top is None:
            return [*map(self._line, rows), self._total("")]
        lines = [self._line(row) for row in changed[:top]]
        rest = defaultdict(list)
        for row in changed[top:]:
            is_alone = row.match in ("appeared", "went")
            rest[f"more that {row.match}" if is_alone else f"more, {row.verdict}"].append(row)
        if steady:
            rest["within noise"] = steady
        lines += [self._sum(label, some) for label, some in rest.items()]
        return [*lines, self._total("")]

    def matching(self) -> Iterator[tuple[str, str, str]]:
        """Yield the lines that say how operators were matched, as (label, text, operator names).

        The names are separate from the text because they come from a profile, and need escaping.
        """
        rows = self._changes.rows
        counts = Counter[str](row.match for row in rows)
        ways = [f"{counts[how]:,} {words}" for how, words in _MATCHES.items() if how in counts]
        yield "Matched", ", ".join(ways) or "none", ""
        for how in ("appeared", "went"):
            if some := [row for row in rows if row.match == how]:
                ns = math.fsum(row.change_ns for row in some)
                names = ", ".join(
                    shorten(printable(shown_name(row)), _MAX_NAME_WIDTH) for row in some[:_NAMED]
                )
                more = f" and {len(some) - _NAMED:,} more" if len(some) > _NAMED else ""
                words = f"{counted(len(some), 'operator')}, {self._signed(ns)}:"
                yield how.capitalize(), words, names + more

    def _class_line(self, change: ClassChange) -> Line:
        if change.row is None:
            figures = (MISSING,) * len(FIGURES)
            note = "only before" if change.runs[0] else "only after"
        else:
            figures, note = self._figures(change.row), _noise_note(change.row)
        return Line(change.label, "", _from_to(*change.runs), figures, note)

    def _line(self, row: Row) -> Line:
        name, was = shown_name(row), ""
        if row.match == "type" and name.startswith("(") and len(row.before + row.after) > 2:
            name = f"{name[:-1]}: {_counts(row)} operators)"
        elif row.before and row.after:
            now = list(dict.fromkeys([name, *map(known_name, row.after)]))
            then = list(dict.fromkeys(map(known_name, row.before)))
            name, was = ", ".join(now), "" if set(now) == set(then) else ", ".join(then)
        return Line(name, was, row.family or "", self._figures(row), _noise_note(row))

    def _total(self, kind: str) -> Line:
        run = self._changes.run
        return Line("(total)", "", kind, self._figures(run), _noise_note(run))

    def _sum(self, label: str, rows: Sequence[Row]) -> Line:
        was, now = (math.fsum(getattr(row, ns) for row in rows) for ns in ("before_ns", "after_ns"))
        before = next((row.before for row in rows if row.before), ())
        after = next((row.after for row in rows if row.after), ())
        figures = self._figures(Row("", None, "remainder", before, after, was, now, 0))
        first, *others = {row.family or "" for row in rows}
        return Line(f"({len(rows):,} {label})", "", "" if others else first, figures, "")

    def _figures(self, row: Row) -> tuple[str, ...]:
        is_new, is_gone = row.after and not row.before, row.before and not row.after
        return (
            MISSING if is_new else self._time(row.before_ns),
            MISSING if is_gone else self._time(row.after_ns),
            self._signed(row.change_ns),
            "appeared" if is_new else "went" if is_gone else _percent(row),
        )

    def _noise(self) -> str:
        run = self._changes.run
        return f"{run.noise_ns / run.before_ns:.0%}" if run.before_ns else self._time(run.noise_ns)

    def _time(self, ns: float) -> str:
        return duration(ns, self._changes.before.time_unit)

    def _signed(self, ns: float) -> str:
        return ("+" if round(ns) > 0 else "") + self._time(ns)


def _described(profile: ProfileData, runs: int) -> str:
    version = profile.environment.get("runtime_version")
    facts = [f"{profile.backend} {version}" if version else profile.backend]
    if profile.threads is not None:
        facts.append(counted(profile.threads, "thread"))
    facts.append(counted(runs, "run"))
    return f"{profile.model.name} ({', '.join(facts)})"


def _percent(row: Row) -> str:
    return MISSING if row.change is None else _signed_percent(row.change)


def _signed_percent(change: float) -> str:
    change = round(change, 9) + 0.0  # A rounding error must not show as "-0.0%".
    return f"{change:+,.{1 if abs(change) < 0.9995 else 0}%}"


def _counts(row: Row) -> str:
    return _from_to(len(row.before), len(row.after))


def _from_to(was: int, now: int) -> str:
    return "" if not was + now else f"{was:,}" if was == now else f"{was:,} -> {now:,}"


def _noise_note(row: Row) -> str:
    return "noise" if row.verdict == "noise" else ""
