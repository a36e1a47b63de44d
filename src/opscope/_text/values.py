"""Names and numbers as they are shown in a terminal."""

from collections.abc import Sequence
from datetime import datetime

from rich.cells import cell_len

from opscope._analysis.rates import Rate
from opscope._errors import UsageError
from opscope._profile.data import ProfileData, TimeUnit
from opscope._words import counted

MISSING = "-"
_ELLIPSIS = "..."
_UNITS = (("ns", 1), ("us", 10**3), ("ms", 10**6), ("s", 10**9))
_BYTE_UNITS = (("B", 1), ("KiB", 2**10), ("MiB", 2**20), ("GiB", 2**30))
_PREFIXES = (("", 1), ("k", 10**3), ("M", 10**6), ("G", 10**9), ("T", 10**12))
# The shares of a shortened name's width that may come before the ellipsis, in order of preference.
_HEAD_SHARES = (0.45, 0.6, 0.3, 0.75, 0.15, 1.0, 0.0)


def known(name: str | None) -> str:
    """Return an operator's type or placement, or "(unknown)" if an imported profile lacks it."""
    return "(unknown)" if name is None else name


def require_time(profile: ProfileData, purpose: str) -> None:
    if profile.time_unit == "ticks":
        raise UsageError(
            f"{profile.model.name} is in ticks, and {purpose} needs real time; give the ticks in "
            "a second with --tick-rate, or tick_rate= to opscope.load"
        )


def duration(ns: float | None, time_unit: TimeUnit = "ns") -> str:
    """A duration to three significant digits, such as `812 ns` or `1.20 ms`, or whole ticks."""
    if time_unit == "ticks" and ns is not None:
        return counted(round(ns), "tick")
    return _in_units(ns, _UNITS)


def _in_units(amount: float | None, units: Sequence[tuple[str, int]]) -> str:
    if amount is None:
        return MISSING
    unit, scale = next((pair for pair in units if abs(amount) < 999.5 * pair[1]), units[-1])
    value = amount / scale
    if scale == 1 or abs(value) >= 99.95:
        return f"{round(value):,} {unit}"
    return f"{value:.{1 if abs(value) >= 9.995 else 2}f} {unit}"


def size(count: float | None) -> str:
    """A number of bytes, such as `812 B` or `1.69 MiB`."""
    return _in_units(count, _BYTE_UNITS)


def flops(count: float | None) -> str:
    """An amount of arithmetic, such as `37.7 MFLOP`."""
    return _in_units(count, [(f"{prefix}FLOP", scale) for prefix, scale in _PREFIXES])


def rate_text(rate: Rate) -> str:
    """Such as `84.0 GFLOP/s, 73% of peak`. An operator without FLOPs gets its bytes a second."""
    if rate.flops is None:
        return _in_units(rate.bytes_per_s, [(f"{prefix}B/s", scale) for prefix, scale in _PREFIXES])
    of_peak = "" if rate.share_of_peak is None else f", {rate.share_of_peak:.0%} of peak"
    return f"{flops(rate.flops_per_s)}/s{of_peak}"


def moment(when: datetime | None) -> str:
    return MISSING if when is None else f"{when:%m-%d %H:%M:%S}"


def share(part: int, whole: int) -> str:
    return f"{part / whole:.2%}" if whole else MISSING


def times(ns: int, baseline_ns: int) -> str:
    """A ratio such as `1.3x` or `250x`."""
    ratio = ns / max(baseline_ns, 1)
    return f"{ratio:,.{1 if ratio < 9.95 else 0}f}x"


def shorten(text: str, width: int, head_share: float = _HEAD_SHARES[0]) -> str:
    """Fit `text` into `width` terminal cells. If it is too long, replace its middle with "..."."""
    if cell_len(text) <= width:
        return text
    room = width - len(_ELLIPSIS)
    head_width = round(room * head_share)
    head = text[:head_width]
    while cell_len(head) > head_width:
        head = head[:-1]
    tail_width = room - cell_len(head)
    tail = text[len(text) - tail_width :]
    while cell_len(tail) > tail_width:
        tail = tail[1:]
    return head + _ELLIPSIS + tail


def shorten_apart(texts: Sequence[str], width: int) -> list[str]:
    """Shorten `texts` so that different texts stay different.

    All texts are cut at the same place, which is chosen to keep the most of them distinct. A text
    that would still look like an earlier text gets the suffix `~2`, `~3` and so on.
    """
    distinct = list(dict.fromkeys(texts))
    head_share = max(
        _HEAD_SHARES, key=lambda candidate: len({shorten(t, width, candidate) for t in distinct})
    )
    labels = {}
    uses: dict[str, int] = {}
    for text in distinct:
        label = plain = shorten(text, width, head_share)
        while label in uses:
            uses[plain] += 1
            mark = f"~{uses[plain]}"
            label = shorten(text, width - len(mark), head_share) + mark
        uses[label] = 1
        labels[text] = label
    return [labels[text] for text in texts]
