from rich.cells import cell_len

from tests.profiles import LAYERS, MS, RunRow, make_profile, minute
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
