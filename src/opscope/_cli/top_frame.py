"""One screen of `opscope top`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timezone

import numpy as np
from rich.cells import cell_len
from rich.console import Group, RenderableType
from rich.text import Text

from opscope._analysis.baseline import SLOW
from opscope._analysis.devices import device_caveats, unused_providers_texts
from opscope._analysis.stalls import MIN_SHARE
from opscope._folder.reader import ModelStatus
from opscope._profile.counters import Counters
from opscope._profile.runs import Run, is_abandoned, usual_ns_of, utc_time
from opscope._profile.shape_classes import FIXED, UNKNOWN
from opscope._text.sizes import short_labels
from opscope._text.values import MISSING, duration, moment, share, shorten_apart
from opscope._words import printable

_MAX_ROWS = 10
_MAX_PROBLEMS = 3
_MIN_NAME_WIDTH = 8
_MAX_SIZES = 5
_SIZE_FIGURES_WIDTH = 30
_STALL_TIMES_P75 = 3
_GAP = "  "
_NAMES = ("model", "backend", "over", "size", "operator", "type", "tag", "error", "started (UTC)")
_NEVER_SHORTENED = ("over", "started (UTC)")

Row = dict[str, str]
"""Maps each column's heading to the row's cell."""


@dataclass(frozen=True)
class Activity:
    """A model, and what was added to its counters in the last `recent_s` seconds, if known."""

    status: ModelStatus
    recent: Counters | None = None
    recent_s: float = 0

    def counters(self, is_recent: bool) -> Counters:
        return (self.recent or Counters()) if is_recent else self.status.counters


def frame(
    folder: str, models: Sequence[Activity], problems: Sequence[str], width: int, height: int | None
) -> RenderableType:
    """Return one frame. If `height` is given, the lists are shortened so that all are visible."""
    lines = [_line(f"{datetime.now(timezone.utc):%H:%M:%S} UTC  {folder}", "bold")]
    problems = [*problems, *_caveats(models)]
    lines += [_line(problem, "yellow") for problem in problems[:_MAX_PROBLEMS]]
    if len(problems) > _MAX_PROBLEMS:
        lines.append(_line(f"and {len(problems) - _MAX_PROBLEMS:,} more warnings", "yellow"))
    if not models:
        return Group(*lines, Text(), _line("Waiting for recordings: there are none here yet."))

    named = dict(sorted(zip(_names(models), models, strict=True), key=lambda pair: pair[0]))
    lines += [Text(), *_table([row for pair in named.items() for row in _model_rows(*pair)], width)]
    recents = [model.recent for model in models if model.recent]
    has_calls = any(recent.operator_calls.any() for recent in recents)
    has_runs = any(recent.latency.count for recent in recents)
    last = _period(max(model.recent_s for model in models))
    operators = f"Costliest operators ({last if has_calls else 'lifetime'})"
    lists = {
        "Runs that have not ended": _in_flight_rows(named),
        f"Sizes ({last if has_runs else 'lifetime'})": _size_rows(named, has_runs, width),
        operators: _operator_rows(named, has_calls),
        "Latest slow runs": _slow_rows(named),
    }
    lists = {title: rows for title, rows in lists.items() if rows}
    notes = {operators: _stall_notes(named, has_calls)[:1]}
    for done, (title, rows) in enumerate(lists.items()):
        if len(models) == 1:
            rows = [{key: cell for key, cell in row.items() if key != "model"} for row in rows]
        note = [_line(text, "yellow") for text in notes.get(title, ())]
        room = _MAX_ROWS
        if height:
            room = (height - len(lines)) // (len(lists) - done) - 3 - len(note)
        lines += [Text(), _line(title, "bold"), *_table(rows[: max(room, 1)], width), *note]
    return Group(*lines)


def _caveats(models: Sequence[Activity]) -> list[str]:
    """Return lines on the models whose figures do not show everything."""
    lines = []
    for status in (model.status for model in models):
        texts = [text for _, text in device_caveats(status.counters)]
        texts += [*unused_providers_texts(status.unused_providers), *status.shortfalls[:1]]
        lines += [f"{status.model.name}: {text}" for text in texts]
    return lines


def _stands_out(run: Run) -> bool:
    """Whether a run failed or was really slow. A new session also keeps runs that were not."""
    return run.error is not None or run.duration_ns >= SLOW * (usual_ns_of(run) or 0)


def _names(models: Sequence[Activity]) -> list[str]:
    """Return a distinct name for each model. Repeated names get `~2`, `~3` and so on."""
    uses: Counter[str] = Counter()
    names: list[str] = []
    for model in models:
        name = plain = model.status.model.name
        while name in names:
            uses[plain] += 1
            name = f"{plain}~{uses[plain] + 1}"
        names.append(name)
    return names


def _period(seconds: float) -> str:
    return f"last {seconds:.2g} s" if seconds < 1 else f"last {seconds:.0f} s"


def _model_rows(name: str, model: Activity) -> list[Row]:
    def figures(period: str, counters: Counters, rate: str) -> Row:
        return {
            "over": period,
            "runs": f"{counters.latency.count:,}",
            "runs/s": rate,
            "failed": f"{counters.failed_runs:,}",
            **{f"p{q}": duration(counters.latency.percentile(q)) for q in (50, 99)},
        }

    status = model.status
    who = {"model": name, "backend": status.backend, "workers": f"{status.live_workers:,}"}
    rows = [who | figures("lifetime", status.counters, MISSING)]
    if model.recent is not None and (status.live_workers or model.recent.latency.count):
        rate = model.recent.latency.count / model.recent_s
        rate_text = f"{rate:,.0f}" if rate >= 100 else f"{rate:.1f}"
        recent = figures(_period(model.recent_s), model.recent, rate_text)
        rows.append(dict.fromkeys(who, "") | recent)
    return rows


def _operator_rows(models: dict[str, Activity], is_recent: bool) -> list[Row]:
    costs = []
    for name, model in models.items():
        counters = model.counters(is_recent)
        whole_ns = int(counters.operator_self_ns.sum())
        for at in np.argsort(-counters.operator_self_ns, kind="stable")[:_MAX_ROWS]:
            calls, self_ns = int(counters.operator_calls[at]), int(counters.operator_self_ns[at])
            if calls > 0:
                operator, op_type, _ = counters.operators[at]
                row = {"model": name, "operator": operator, "type": op_type, "calls": f"{calls:,}"}
                row |= {"per call": duration(self_ns / calls), "share": share(self_ns, whole_ns)}
                costs.append((self_ns, row))
    return [row for _, row in sorted(costs, key=lambda cost: -cost[0])[:_MAX_ROWS]]


def _size_rows(models: dict[str, Activity], is_recent: bool, width: int) -> list[Row]:
    label_width = width - _SIZE_FIGURES_WIDTH
    if len(models) > 1:
        label_width -= min(max(map(cell_len, models)), width // 4) + len(_GAP)
    costs = []
    for name, model in models.items():
        # Shorten the labels of the whole lifetime, so that they do not change between frames.
        labels = list(model.status.counters.class_runs)
        if set(labels) <= {FIXED, UNKNOWN}:
            continue
        counters = model.counters(is_recent)
        for label, short in zip(labels, short_labels(labels, label_width), strict=True):
            if (runs := counters.class_runs.get(label, 0)) > 0:
                ns = counters.class_ns.get(label, 0)
                row = {"model": name, "size": short, "runs": f"{runs:,}"}
                row |= {"mean": duration(ns / runs), "share": share(ns, counters.latency.total_ns)}
                costs.append((ns, row))
    costs.sort(key=lambda cost: -cost[0])
    return [row for _, row in costs[: min(_MAX_SIZES * len(models), _MAX_ROWS)]]


def _stall_notes(models: dict[str, Activity], is_recent: bool) -> list[str]:
    """Warn of each model whose longest run could have decided its costliest operator.

    The counters do not have single calls, so they cannot say in which operator that run was slow.
    """
    notes = []
    for name, model in models.items():
        counters = model.counters(is_recent)
        longest_ns, usual_ns = counters.latency.max_ns or 0, counters.latency.percentile(50) or 0
        costliest_ns = counters.operator_self_ns.max(initial=0)
        # Compare with the p75, so that large inputs that are common do not count as a stall.
        is_stall = longest_ns >= _STALL_TIMES_P75 * (counters.latency.percentile(75) or 0)
        if is_stall and longest_ns - usual_ns >= MIN_SHARE * costliest_ns > 0:
            took = f"{duration(longest_ns)} (p50 {duration(usual_ns)})"
            whose = f" of {name}" if len(models) > 1 else ""
            notes.append((longest_ns, f"One slow run{whose} may decide this order: {took}."))
    return [text for _, text in sorted(notes, reverse=True)]


def _in_flight_rows(models: dict[str, Activity]) -> list[Row]:
    runs = [(name, each) for name, model in models.items() for each in model.status.in_flight]
    return [
        {
            "started (UTC)": moment(each.run.started_at),
            "model": name,
            "tag": each.run.tag or MISSING,
            "in flight": duration(each.elapsed_ns),
            "usual": duration(each.usual_ns),
            "pid": str(each.run.pid),
            "operator": each.operator or MISSING,
        }
        for name, each in sorted(runs, key=lambda pair: -pair[1].elapsed_ns)[:_MAX_ROWS]
    ]


def _slow_rows(models: dict[str, Activity]) -> list[Row]:
    runs = [
        (name, run)
        for name, model in models.items()
        for run in list(filter(_stands_out, model.status.slow_runs))[-_MAX_ROWS:]
    ]
    latest = sorted(runs, key=lambda pair: pair[1].started_at or utc_time(0), reverse=True)[
        :_MAX_ROWS
    ]
    any_failed = any(run.error for _, run in latest)
    return [
        {
            "started (UTC)": moment(run.started_at),
            "model": name,
            "tag": run.tag or MISSING,
            "took": MISSING if is_abandoned(run) else duration(run.duration_ns),
            "usual": duration(usual_ns_of(run)),
            "pid": str(run.pid),
        }
        | ({"error": run.error or ""} if any_failed else {})
        for name, run in latest
    ]


def _table(rows: Sequence[Row], width: int) -> list[Text]:
    """Return a heading line and a line for each row.

    To fit `width`, the widest text columns are shortened first. Numbers are never shortened.
    """
    columns = {heading: [printable(row[heading]) for row in rows] for heading in rows[0]}
    widths = {heading: max(map(cell_len, [heading, *cells])) for heading, cells in columns.items()}
    yielding = [name for name in columns if name in _NAMES and name not in _NEVER_SHORTENED]
    for _ in range(sum(widths.values()) + len(_GAP) * (len(widths) - 1) - width):
        widest = max(yielding, key=widths.__getitem__)
        if widths[widest] <= _MIN_NAME_WIDTH:
            break
        widths[widest] -= 1

    def padded(heading: str) -> list[str]:
        cells = [heading, *shorten_apart(columns[heading], widths[heading])]
        spaces = (" " * (widths[heading] - cell_len(cell)) for cell in cells)
        pairs = zip(cells, spaces, strict=True)
        return [cell + space if heading in _NAMES else space + cell for cell, space in pairs]

    heading, *lines = map(_GAP.join, zip(*map(padded, columns), strict=True))
    return [_line(heading, "reverse"), *map(_line, lines)]


def _line(text: str, style: str = "") -> Text:
    return Text(printable(text), style, no_wrap=True, overflow="crop")
