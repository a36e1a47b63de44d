import pytest

import opscope
from tests.importers.checks import AWKWARD_NAMES, assert_behaves, load_text, refusal, totals

TAGS = ["CONV_2D", "RESHAPE", "CONV_2D", "SOFTMAX"]
RUNS = [list(zip(TAGS, ticks, strict=True)) for ticks in ([700, 3, 200, 9], [800, 4, 300, 8])]
TICKS = [[ticks for _, ticks in run] for run in RUNS]


def log(run):
    return [f"{tag} took {ticks} ticks (0 ms)." for tag, ticks in run]


def log_csv(run):
    return ['"Event","Tag","Ticks"', *(f"{at},{tag},{n}" for at, (tag, n) in enumerate(run))]


def per_tag(rows, total):
    header = '"Unique Tag","Total ticks across all events with that tag."'
    return [header, *(f"{tag}, {n}" for tag, n in rows), f'"total number of ticks", {total}']


def ticks_of(tmp_path, lines):
    profile = load_text(tmp_path, "\n".join(lines))
    return [[event.duration_ns for event in run.events] for run in profile.runs]


@pytest.mark.parametrize("form", [log, log_csv])
@pytest.mark.parametrize(
    "prefix",
    [
        "",
        "12:01:02.345 -> ",
        "[00:00:01.250,000] <inf> main: ",
        "\x1b[0;32mI (312) tflm: ",
        "[TFLITE-MICRO] ",
        "[2026-01-01 12:00:00.1] ",
    ],
)
def test_runs_are_found_among_other_lines(tmp_path, form, prefix):
    first, second = map(form, RUNS)
    lines = ["boot, 3", *first[:2], "wifi: up", *first[2:], "score: 7", *second, "done"]
    content = b"\xff\x00\xfe\r\n" + "".join(f"{prefix}{line}\r\n" for line in lines).encode()
    profile = load_text(tmp_path, content)
    assert totals(profile) == {
        "CONV_2D_0": (2, 1500),
        "RESHAPE_1": (2, 7),
        "CONV_2D_2": (2, 500),
        "SOFTMAX_3": (2, 17),
    }


def test_ticks_stay_ticks_until_a_rate_is_given(tmp_path):
    text = "\n".join([*per_tag([("tflite::GetModel", 50)], 50), *log(RUNS[0]), "", *log(RUNS[1])])
    ticks = load_text(tmp_path, text)
    assert (ticks.time_unit, ticks.load_ns, ticks.remainder_ns) == ("ticks", 50, None)
    assert "750 ticks   74.11%" in ticks.summary()
    assert not {"ns", "us", "ms"} & set(f"{ticks.summary()} {ticks.explain(1)}".split())
    run = ticks.runs[0]
    assert (run.started_at, run.pid, run.thread, run.events[0].start_ns) == (None,) * 4
    assert_behaves(ticks, tmp_path)

    timed = opscope.load(tmp_path / "saved.json", tick_rate=2e6)
    assert (timed.time_unit, timed.load_ns, timed.runs[0].duration_ns) == ("ns", 25_000, 456_000)
    assert (timed.operators[0].time.total_ns, timed.operators[0].time.max_ns) == (750_000, 400_000)
    assert_behaves(timed, tmp_path)
    with pytest.raises(opscope.OpscopeError, match="only one is in ticks"):
        opscope.merge([ticks, timed])
    with pytest.raises(opscope.OpscopeError, match="for a profile in ticks"):
        opscope.load(tmp_path / "saved.json", tick_rate=1)


@pytest.mark.parametrize("rate", [0, -1, float("nan"), float("inf"), "1e6", True, 1e-300])
def test_an_impossible_rate_is_refused(tmp_path, rate):
    assert "ticks " in refusal(tmp_path, "\n".join(log(RUNS[0])), tick_rate=rate)


@pytest.mark.parametrize("form", [log, log_csv])
def test_runs_printed_together_or_again_count_once(tmp_path, form):
    both = form(RUNS[0] + RUNS[1])
    assert ticks_of(tmp_path, both) == TICKS
    assert ticks_of(tmp_path, [*form(RUNS[0]), "", *both]) == TICKS


def test_a_models_own_repeats_are_not_runs(tmp_path):
    dense = log([("FULLY_CONNECTED", ticks) for ticks in (1, 2, 3)])
    assert ticks_of(tmp_path, [dense[0], "irq", *dense[1:]]) == [[1, 2, 3]]
    assert ticks_of(tmp_path, [*dense, "y = 0.5", *dense]) == [[1, 2, 3]] * 2


def test_parts_of_runs_at_the_ends_are_left_out(tmp_path, warnings_logged):
    first, second = map(log, RUNS)
    assert ticks_of(tmp_path, [*first[2:], "", *second, "", *first[:3]]) == TICKS[1:]
    assert "in the middle of a run" in warnings_logged.pop()


def test_a_lost_line_costs_only_its_run(tmp_path, warnings_logged):
    first, second = map(log_csv, RUNS)
    del first[2]
    assert ticks_of(tmp_path, first + second) == TICKS[1:]
    assert "line 3 has event 2, where 1 is due" in warnings_logged.pop()
    assert "line 3 has event 2" in refusal(tmp_path, "\n".join(first))


def test_only_the_most_detailed_form_is_read(tmp_path):
    whole = "KeywordRunNIerations(1) took 990 ticks (1 ms)"
    table = per_tag([("CONV_2D", 900), ("RESHAPE", 3), ("SOFTMAX", 9)], 912)
    assert ticks_of(tmp_path, [*log(RUNS[0]), whole, *table]) == TICKS[:1]
    assert ticks_of(tmp_path, [*log(RUNS[0]), *log_csv(RUNS[0])]) == TICKS[:1]


def test_rows_by_tag_lose_what_was_carried_over(tmp_path, warnings_logged):
    first = per_tag([("CONV_2D", 900), ("SOFTMAX", 9)], 909)
    for rows in ([("CONV_2D", 1000), ("SOFTMAX", 8)], [("CONV_2D", 1900), ("SOFTMAX", 17)]):
        profile = load_text(tmp_path, "\n".join(first + per_tag(rows, 1008)))
        assert totals(profile) == {"CONV_2D": (2, 1900), "SOFTMAX": (2, 17)}
    assert_behaves(profile, tmp_path)
    load_text(tmp_path, "\n".join(per_tag([("CONV_2D", 900)], 909)))
    assert "a total of 909, whose rows add up to 900" in warnings_logged.pop()


@pytest.mark.parametrize(
    "text",
    [
        'A title\n\nticks ;TAG;Event;note\n"7e2";"CONV_2D";"0";x\n\n9.0; SOFTMAX ;1;y\n;;;',
        '"Event","Tag","Ticks","ms"\r0,CONV_2D,700,0\r1,SOFTMAX,9,0',
        "Event\tTag\tTicks\t\n0\tCONV_2D\t700\t\n1\tSOFTMAX\t9\t",
    ],
)
def test_csv_from_a_spreadsheet_or_an_old_version(tmp_path, text):
    assert totals(load_text(tmp_path, text)) == {"CONV_2D_0": (1, 700), "SOFTMAX_1": (1, 9)}


@pytest.mark.parametrize(
    ("text", "ticks"), [('"7,892"', 7892), ("7.892", 7892), ("7\xa0000", 7000), ("7.000.000", 7e6)]
)
def test_a_spreadsheets_thousands_are_read(tmp_path, text, ticks):
    assert totals(load_text(tmp_path, "\n".join(log_csv([("ADD", text)])))) == {"ADD_0": (1, ticks)}


@pytest.mark.parametrize("ticks", ['"7,000"', "7,892", "0.892", "7.000", "-1", "n/a"])
def test_a_doubtful_number_is_refused(tmp_path, ticks):
    assert "line 2 has" in refusal(tmp_path, "\n".join(log_csv([("ADD", ticks)])))


def test_tags_stay_as_they_are(tmp_path):
    profile = load_text(tmp_path, "\n".join(log_csv([(name, 1) for name in AWKWARD_NAMES])))
    assert [op.op_type for op in profile.operators] == AWKWARD_NAMES
    assert_behaves(profile, tmp_path)


@pytest.mark.parametrize(
    ("run", "warning"),
    [([("ADD", 0)], "only 0 ticks"), ([("WHILE", 9), ("ADD", 5)], "count twice")],
)
def test_figures_that_would_mislead_are_warned_of(tmp_path, warnings_logged, run, warning):
    load_text(tmp_path, "\n".join(log(run)))
    assert warning in warnings_logged.pop()


@pytest.mark.parametrize(
    "text",
    [
        "CONV_2D took -1294967296 ticks (-12949 ms).\nSOFTMAX took 100000 ticks (1 ms).",
        '"Event","Tag","Ticks"\n0,CONV_2D,-1294967296\n1,SOFTMAX,100000',
    ],
)
def test_a_count_that_wrapped_is_read_as_unsigned(tmp_path, text, warnings_logged):
    profile = load_text(tmp_path, text)
    assert totals(profile) == {"CONV_2D_0": (1, 3_000_000_000), "SOFTMAX_1": (1, 100_000)}
    assert "32-bit counts that have wrapped" in warnings_logged.pop()


@pytest.mark.parametrize(
    ("pairs", "rate"),
    [
        ([(400_000, 400), (20_000, 20), (80_000, 80)], 1_000_000),
        ([(25_631_000, 400), (1_000, 0)], 64_000_000),
        ([(3_276_800, 100_000)], 32_768),
        ([(3_000, 2)], None),  # Anything from 1,000,000 to 1,500,000 fits.
        ([(400_000, 400), (400_000, 40)], None),
        ([(400, 0)], None),
    ],
)
def test_the_notice_gives_the_rate_that_the_milliseconds_fit(tmp_path, pairs, rate):
    lines = (f"OP{at} took {ticks} ticks ({ms} ms)." for at, (ticks, ms) in enumerate(pairs))
    profile = load_text(tmp_path, "\n".join(lines))
    assert profile.time_unit == "ticks"
    wanted = f"give --tick-rate {rate}," if rate else "give the ticks in a second"
    assert wanted in " ".join(profile.summary(brief=True).split())
