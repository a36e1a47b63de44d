"""Warnings about anything that makes the comparison of two profiles less reliable."""

from collections import Counter
from collections.abc import Iterator, Sequence

from opscope._analysis.change_rows import Row
from opscope._analysis.class_pairs import Pairs
from opscope._analysis.coverage import window_text
from opscope._analysis.devices import device_caveats
from opscope._analysis.estimates import STRETCHES
from opscope._analysis.typical import Typical
from opscope._profile.data import ProfileData
from opscope._profile.runs import ShapesKey
from opscope._profile.tensor_spec import shapes_text

_SETTINGS = {
    "machine": "The machines differ",
    "cpu": "The CPUs differ",
    "device": "The GPUs differ",
    "cpus_allowed": "The number of CPUs allowed differs",
    "threads": "The number of threads differs",
    "settings": "The settings differ",
}
# A "mix" is the number of runs with each set of input shapes. Two mixes differ if more than this
# share of the runs would need other shapes to make the mixes equal.
_DIFFERENT_MIX = 0.1
_SHAPES_NAMED = 2
_NOTABLE_SHARE = 0.05
_BUSY = 1.25
_TAIL, _RUNS_FOR_A_TAIL, _SLOWER_TAIL = 90, 50, 1.2


def warnings(
    before: ProfileData,
    after: ProfileData,
    old: Typical,
    new: Typical,
    unpaired: tuple[float, float],
) -> Iterator[str]:
    was_cut, is_cut = window_text(before), window_text(after)
    if was_cut and was_cut == is_cut:
        yield f"Both sides cover {was_cut}."
    elif was_cut or is_cut:
        whole = "the whole recording"
        yield f"Before covers {was_cut or whole}. After covers {is_cut or whole}."
    for key, what in _SETTINGS.items():
        was, now = before.environment.get(key), after.environment.get(key)
        if None not in (was, now) and was != now:
            yield f"{what}: {was} before, {now} after."
    if _mixes_differ(old.shapes, new.shapes):
        yield f"The input shapes differ: {_mix(old.shapes)} before; {_mix(new.shapes)} after."
    for side, share in zip(("before", "after"), unpaired, strict=True):
        if _NOTABLE_SHARE <= share < 1:
            yield (
                f"{share:.0%} of the time {side} is in sizes that the other side did not run, so "
                "it is not compared."
            )
    if before.backend == after.backend and before.capture != after.capture:
        yield f"The capture levels differ: {before.capture} before, {after.capture} after."
    then, later = old.disturbance, new.disturbance
    if then and later and max(then.wall, later.wall) > _BUSY:
        yield (
            f"The machine seems to have been busy: operators took {then.wall:.2f} times as "
            f"long as their fastest calls before, and {later.wall:.2f} times after. That can "
            "hide a change; record for longer, or on a quieter machine."
        )
    if few := _sides(old.runs < STRETCHES, new.runs < STRETCHES):
        yield f"There are fewer than {STRETCHES} runs {few}, too few to measure the noise."
    for side, profile in (("before", before), ("after", after)):
        if profile.failed_runs:
            yield f"{profile.failed_runs:,} of the {profile.latency.count:,} runs {side} failed."
        yield from (f"{side.capitalize()}, {text}." for _, text in device_caveats(profile))
    if bool(before.latency.count) != bool(after.latency.count):
        side = "after" if before.latency.count else "before"
        like = "on both sides" if old.is_whole == new.is_whole else "there, against a whole run"
        yield f"Whole runs were not timed {side}, so a run is the sum of its operators {like}."
    if untimed := _sides(not before.operators, not after.operators):
        yield f"No operators were timed {untimed}, so only whole runs are compared."
    elif means := _sides(old.has_means, new.has_means):
        yield (
            f"No whole run is kept {means}, so some operators' times are means, with any spikes "
            "and warm-up in them."
        )


def _sides(before: bool, after: bool) -> str:
    return " and ".join(["before"] * before + ["after"] * after)


def tail_warning(pairs: Pairs, typical_runs: Sequence[tuple[str, Row]]) -> Iterator[str]:
    """Warn of the first class whose p90 grew much more than its typical run did."""
    for label, run in typical_runs:
        before, after = (side.latency(label) for side in pairs.sides)
        was, now = before.percentile(_TAIL), after.percentile(_TAIL)
        if not (was and now) or min(before.count, after.count) < _RUNS_FOR_A_TAIL:
            continue
        if now > was and now * run.before_ns > _SLOWER_TAIL * was * run.after_ns:
            where = f" at {label}" if len(typical_runs) > 1 else ""
            yield (
                f"Slow runs changed for the worse: p{_TAIL} grew by {now / was - 1:,.0%}{where}, "
                "far more than the typical run, which is all that is judged here. "
                "`opscope explain` says why a run was slow."
            )
            return


def _mixes_differ(old: Counter[ShapesKey], new: Counter[ShapesKey]) -> bool:
    if not any(old) or not any(new):
        return False
    if {name for shapes in old for name, _ in shapes} != {name for s in new for name, _ in s}:
        old, new = _without_names(old), _without_names(new)
    runs_old, runs_new = old.total(), new.total()
    distance = sum(abs(old[each] / runs_old - new[each] / runs_new) for each in {*old, *new}) / 2
    # Two samples of the same traffic differ by about the square root of this value.
    by_chance = (
        ((len(old.keys() & new.keys()) - 1) / min(runs_old, runs_new)) if distance < 1 else 0
    )
    return bool(distance > _DIFFERENT_MIX + max(by_chance, 0) ** 0.5)


def _without_names(mix: Counter[ShapesKey]) -> Counter[ShapesKey]:
    """Return the mix without input names, and with the dimensions of each shape sorted.

    Model converters rename inputs and move the channel dimension. Neither changes the work.
    """
    plain: Counter[ShapesKey] = Counter()
    for shapes, count in mix.items():
        plain[tuple(sorted(("", tuple(sorted(shape))) for _, shape in shapes))] += count
    return plain


def _mix(mix: Counter[ShapesKey]) -> str:
    texts = [
        shapes_text(shapes) + (f" ({count / mix.total():.0%} of runs)" if len(mix) > 1 else "")
        for shapes, count in mix.most_common(_SHAPES_NAMED)
    ]
    more = [f"{len(mix) - len(texts):,} more"] if len(mix) > len(texts) else []
    return " and ".join(texts + more)
