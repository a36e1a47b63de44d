from dataclasses import replace

import pytest
from rich.cells import cell_len

from opscope._profile.columns import frozen
from opscope._profile.history import MINUTE_NS
from opscope._profile.shape_classes import OTHER, ClassRow
from tests.profiles import (
    LAYERS,
    MS,
    STARTED_AT_NS,
    RunRow,
    make_profile,
    minute,
    operator,
    stats_of,
)
from tests.profiles import layered_run as run


def section(profile, title):
    lines = profile.summary().splitlines()
    assert max(map(cell_len, lines)) <= 100
    assert all(line.isprintable() for line in lines)
    found = [part for part in "\n".join(lines).split("\n\n") if part.startswith(f"{title}\n")]
    return found[0].splitlines()[2:] if found else None


def test_slow_runs_with_their_causes():
    slow = [
        run(stalls={"conv": 63}, id=31, tag="request-81"),
        run(1.1, id=32),
        run(turns=30, id=33),
        run(3, id=34),
        RunRow(MS, id=0, error="its process died"),
    ]
    assert section(make_profile(LAYERS, [run()] * 20, slow), "Slow runs") == [
        "    when (UTC)  run  tag            took  x usual  cause",
        "01-01 00:00:00   31  request-81  70.0 ms      10x  operator conv",
        "01-01 00:00:00   33  -           35.0 ms     5.0x  loop turns",
        "01-01 00:00:00   34  -           21.0 ms     3.0x  unknown",
        "01-01 00:00:00    -  -                 -        -  its process died",
        "4 of 5 kept runs; see `opscope explain`.",
    ]


def test_runs_that_are_merely_the_slowest_make_no_section():
    assert section(make_profile(LAYERS, [run()] * 20, [run(1.1, id=30)]), "Slow runs") is None


def test_slow_runs_stay_few_and_narrow():
    text = "卷\x1b[2J" * 50
    slow = [run(3 + n, id=10**9 + n, tag=text, error=text if n % 2 else None) for n in range(32)]
    assert len(section(make_profile(LAYERS, [run()] * 20, slow), "Slow runs")) == 1 + 8 + 3 + 1


def steady(after, conv_ms=1, scale=1, tail_ms=0):
    """A minute of 400 runs, of which every tenth was timed."""
    totals_ms = [1, 3, 2, 1 + conv_ms, conv_ms]
    samples = [(6 + conv_ms) * scale * MS] * 392 + [(6 + conv_ms + tail_ms) * scale * MS] * 8
    return minute(after, samples, [40, 40, 80, 40, 40], [40 * scale * MS * n for n in totals_ms])


def history(minutes):
    return section(make_profile(LAYERS, minutes=tuple(minutes)), "History")


def test_the_history_shows_when_it_got_slower_and_by_which_operator():
    minutes = [
        *(steady(n) for n in range(840, 845)),
        *(steady(n, conv_ms=11) for n in range(845, 850)),
        steady(855),
        steady(856, scale=3),
    ]
    assert history(minutes) == [
        " from (UTC)  minutes   runs      p50      p99      max  most of the change, a run",
        "01-01 14:00        5  2,000  7.00 ms  7.00 ms  7.00 ms",
        "01-01 14:05        5  2,000  17.0 ms  17.0 ms  17.0 ms  +10.0 ms conv",
        "01-01 14:15        1    400  7.00 ms  7.00 ms  7.00 ms  -10.0 ms conv",
        "01-01 14:16        1    400  21.0 ms  21.0 ms  21.0 ms",
    ]
    assert history(minutes[:2]) is None


def test_a_slower_tail_shows_too():
    lines = history([steady(0), steady(1), steady(2, tail_ms=63)])
    assert [line[6:11] for line in lines[1:]] == ["00:00", "00:02"]


def test_a_noisy_history_keeps_only_its_largest_changes():
    lines = history(steady(n, conv_ms=1 + 3 * (n % 2) + 100 * (n >= 45)) for n in range(60))
    assert [line[6:11] for line in lines[1:]] == ["00:00", "00:45"]


def traffic(*minutes, classes=True, ring=True, label=None):
    """The history of a MatMul that takes 1 ms a token.

    Each minute is its runs by their length, and the milliseconds that a fault adds to each run.
    """
    rows, runs, by_class = [], [], {}
    for after, (lengths, added_ms) in enumerate(minutes):
        samples_ns, class_runs = [], {}
        for length, count in lengths.items():
            name = label or f"length≤{1 << (length - 1).bit_length()}"
            times_ns = [(length + added_ms) * MS] * count
            samples_ns += times_ns
            by_class.setdefault(name, []).extend(times_ns)
            class_runs[name] = class_runs.get(name, 0) + count
            at_ns = STARTED_AT_NS + after * MINUTE_NS
            shapes = {"ids": (1, length)}
            runs += [RunRow(ns, started_at_ns=at_ns, input_shapes=shapes) for ns in times_ns]
        row = minute(after, samples_ns, [len(samples_ns)], [sum(samples_ns)])
        rows.append(replace(row, class_runs=class_runs if classes else {}))
    class_rows = tuple(
        ClassRow(name, stats_of(ns), len(ns), frozen([sum(ns)])) for name, ns in by_class.items()
    )
    return make_profile(
        [operator("matmul")],
        runs if ring else runs[-5:],
        usual=runs[:1],
        minutes=tuple(rows),
        classes=class_rows if classes else (),
    )


def changes(profile):
    """What the history says after its first period."""
    first, *lines = section(profile, "History")[1:]
    return [line[len(first) :].strip() if " ms " in line else line[13:] for line in lines]


SHORT, LONG = ({16: 100}, 0), ({128: 100}, 0)


@pytest.mark.parametrize(
    ("before", "after", "shares"), [(SHORT, LONG, "0% to 100%"), (LONG, SHORT, "100% to 0%")]
)
def test_inputs_that_grew_or_shrank_are_not_an_operator(before, after, shares):
    profile = traffic(before, after, ring=False)
    said = f"The mix of sizes changed: length≤128 went from {shares} of the runs."
    assert changes(profile) == ["sizes changed", said]
    assert said in " ".join(profile.summary(brief=True).split())


def test_a_few_large_inputs_that_move_the_tail_are_not_an_operator():
    assert changes(traffic(({16: 400}, 0), ({16: 380, 256: 20}, 0), ring=False)) == [
        "sizes changed",
        "The mix of sizes changed: length≤256 went from 0% to 5% of the runs.",
    ]


def test_a_new_mix_is_shown_even_if_the_latency_stays():
    assert changes(traffic(SHORT, ({17: 100}, 0)))[0] == "sizes changed"


@pytest.mark.parametrize("classes", [True, False])
def test_a_slower_operator_is_still_named_in_mixed_traffic(classes):
    before, after = ({16: 52, 128: 48}, 0), ({16: 52, 128: 48}, 50)
    assert changes(traffic(before, before, after, classes=classes)) == ["+50.0 ms matmul"]


def test_a_mix_that_differs_by_chance_is_no_change():
    assert changes(traffic(({16: 3}, 0), ({16: 2, 17: 2}, 0), ({16: 1, 17: 2}, 0))) == []


def test_a_slower_operator_and_a_new_mix_are_both_named():
    operator_line, sizes = changes(
        traffic(({16: 70, 32: 30}, 0), ({16: 20, 32: 80}, 100), ({16: 20, 32: 80}, 100))
    )
    assert operator_line.endswith("matmul") and "length≤32 went from 30% to 80%" in sizes


@pytest.mark.parametrize("options", [{"classes": False}, {"label": OTHER}, {"label": "length≤128"}])
def test_the_ring_shows_growth_that_the_classes_do_not(options):
    assert changes(traffic(({65: 100}, 0), LONG, **options)) == [
        "sizes changed",
        "The mix of sizes changed: the mean of ids[1] went from 65 to 128.",
    ]


def test_no_operator_is_blamed_if_the_sizes_vary_and_are_not_known():
    assert changes(traffic(SHORT, SHORT, LONG, classes=False, ring=False)) == [
        "",
        "The inputs vary in size, and their sizes at that time are not known.",
    ]
