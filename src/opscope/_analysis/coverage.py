"""Says what a profile's figures cover, if that is not simply the whole recording.

The summary, the page, the exports, the diff and the advice all take their words from here.
"""

from opscope._profile.data import ProfileData
from opscope._profile.stats import histogram_of
from opscope._words import counted


def window_text(profile: ProfileData) -> str | None:
    """Which runs the figures are of. It follows a label such as "Window"."""
    if not (window := profile.window):
        return None
    text = f"only the runs that ended {window}"
    if window.unplaced_runs:
        text += (
            f". Up to {counted(window.unplaced_runs, 'more run')} may have ended then, but the "
            "history does not reach back to them"
        )
    return text


def window_sentence(profile: ProfileData) -> str | None:
    return (text := window_text(profile)) and f"The figures cover {text}."


def lacks_details(profile: ProfileData) -> bool:
    """Whether it is a window that was added up from minutes, which hold less than the totals."""
    timed = (each.time for each in profile.operators if each.time.count)
    return bool(profile.window) and any(not len(histogram_of(time).buckets) for time in timed)


def gaps_text(profile: ProfileData) -> str | None:
    """What a window cannot tell."""
    lacking = []
    if lacks_details(profile):
        lacking += ["operators' percentiles", "each size's totals", "rates", "memory"]
    if profile.lacks_subsets:
        lacking += ["the number of failed runs", "the time outside operators"]
    if not lacking:
        return None
    return f"Not known for a window: {', '.join(lacking[:-1])} and {lacking[-1]}."


def left_out_text(profile: ProfileData) -> str | None:
    kept = {
        "runs": f"each slot's latest runs ({len(profile.run_table.id):,} in all)",
        "slow runs": f"the worst {counted(len(profile.slow_table.id), 'slow run')}",
        "minutes": f"the latest {counted(len(profile.minutes), 'minute')} of history",
    }
    if not profile.left_out:
        return None
    parts = " and ".join(kept[what] for what in kept if what in profile.left_out)
    return f"To bound its memory, the reader kept only {parts}. Totals count every run."
