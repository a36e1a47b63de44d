import pytest
from rich.cells import cell_len

from opscope._profile.model_info import ModelInfo
from tests.profiles import ENVIRONMENT, RunRow, loop_profile, make_profile, operator

LOOP_SUMMARY = """\
Model      model.onnx
Backend    onnxruntime 1.20.0, 4 threads
Capture    native: the self-check passed
Load       25.0 ms
First run  8.00 us
Runs       2 (none failed)
Latency    min 8.00 us  mean 10.0 us  p50 8.00 us  p90 12.0 us  p99 12.0 us  max 12.0 us

Costliest operators             type    per run   share
project                         MatMul  5.00 us  50.00%
step                            Add     2.00 us  20.00%
repeat                          Loop    1.00 us  10.00%
(remainder: outside operators)          2.00 us  20.00%

Types  MatMul 50.00%, Add 20.00%, Loop 10.00%

Operators in order of execution
-------------------------------
node  operator                        type    calls     mean    share
   0  project                         MatMul      2  5.00 us   50.00%
   1  repeat                          Loop        2  3.00 us   10.00%
   0    step                          Add         4  1.00 us   20.00%
      (remainder: outside operators)              2  2.00 us   20.00%
      (total)                                     2  10.0 us  100.00%
A parent's mean and p99 include its children. Share and per run are its own.

Costliest operators
-------------------
node  operator  type        p99  per run   share
   0  project   MatMul  6.00 us  5.00 us  50.00%
   0  step      Add     1.00 us  2.00 us  20.00%
   1  repeat    Loop    3.00 us  1.00 us  10.00%

By type
-------
type                            operators  calls  per run    share
MatMul                                  1      2  5.00 us   50.00%  ############
Add                                     1      4  2.00 us   20.00%  #####
Loop                                    1      2  1.00 us   10.00%  ##
(remainder: outside operators)                    2.00 us   20.00%  #####
(total)                                           10.0 us  100.00%

By placement
------------
placement                       operators  calls  per run    share
CPUExecutionProvider                    3      8  8.00 us   80.00%  ####################
(remainder: outside operators)                    2.00 us   20.00%  #####
(total)                                           10.0 us  100.00%"""


def words(profile):
    """The summary with each run of spaces and line breaks as one space."""
    return " ".join(profile.summary().split())


def test_the_whole_summary():
    assert loop_profile().summary() == LOOP_SUMMARY


def test_the_terminal_changes_nothing(monkeypatch):
    for name, value in {"COLUMNS": "40", "TERM": "dumb", "FORCE_COLOR": "1"}.items():
        monkeypatch.setenv(name, value)
    assert loop_profile().summary() == LOOP_SUMMARY


@pytest.mark.parametrize(
    ("fields", "ending"),
    [
        ({}, "Runs 0 No runs have been recorded."),
        ({"capture": "off"}, "Recording is off, so nothing was timed."),
        ({"capture": "runs", "runs": [RunRow()]}, "so there are no operators to show."),
        ({"runs": [RunRow()]}, "No operator was timed in these runs."),
    ],
)
def test_without_operators_it_says_why(fields, ending):
    assert words(make_profile(**fields)).endswith(ending)


def test_a_runtime_is_named_beside_its_backend():
    environment = {"runtime": "ai-edge-litert", "runtime_version": "1.2", "threads": 1}
    profile = make_profile(backend="tflite", environment=environment)
    assert "Backend tflite (ai-edge-litert 1.2), 1 thread Capture" in words(profile)


def test_a_sample_is_labelled_and_not_scaled_up():
    profile = make_profile(
        [operator("a", samples_ns=[600, 600])],
        [RunRow(1000)] * 20,
        sample_every=10,
        timed_runs=2,
        timed_ns=2000,
    )
    assert "operators were timed on 2 of 20 runs (1 in 10)" in words(profile)
    assert "a Add 2 600 ns 60.00% (remainder: outside operators) 2 400 ns 40.00%" in words(profile)


def test_failed_overwritten_and_truncated_runs_are_labelled():
    text = words(
        make_profile(runs=[RunRow(error="no"), RunRow(truncated=True)], overwritten_runs=7)
    )
    assert "Runs 2 (1 failed)" in text
    assert "7 older runs overwritten, 2 kept" in text
    assert "truncated in 1 kept run " in text


def test_overlap_is_labelled_and_still_adds_up():
    text = words(make_profile([operator(name, samples_ns=[800]) for name in "ab"], [RunRow(1000)]))
    assert "(remainder: overlap) 1 -600 ns -60.00% (total) 1 1.00 us 100.00%" in text
    assert "Operators overlap" in text


def test_notices_show_their_operators_and_time():
    operators = [
        operator("out", "MemcpyToHost", [200], placement="CUDAExecutionProvider"),
        *(operator(f"pick{n}", "NonZero", [10 * n]) for n in range(1, 7)),
    ]
    text = words(make_profile(operators, [RunRow(1000)], environment=ENVIRONMENT | {"threads": 9}))
    notices = text.partition("Notices")[2]
    assert "9 threads but the process is allowed 8 CPUs" in text.partition("Advice")[2]
    assert "CUDAExecutionProvider were timed on the host" in notices
    assert "6 of 7 operators fell back to the CPU. Time: 210 ns a run, 21.00%." in notices
    assert ("pick2" in notices, "pick1" in notices) == (True, False)
    assert "between providers. Time: 200 ns a run, 20.00%." in notices


def profile_named(text):
    operators = [
        operator(f"{text}{n}{text}", f"{text}{n}", placement=text, parent=n - 1 if n else None)
        for n in range(30)
    ]
    return make_profile(
        [*operators, operator(text, text)],
        [RunRow(10**4)],
        model=ModelInfo(text, ""),
        backend=text,
        capture_reason=text,
        environment={"runtime": text, "runtime_version": text},
    )


@pytest.mark.parametrize(
    "text",
    ["a" * 500, "卷积" * 99, "🙂" * 99, "e\u0301" * 99, "\x1b" * 99, "a b " * 99],
    ids=range(6),
)
def test_no_line_is_wider_than_100_cells_and_no_figure_is_cut(text):
    lines = profile_named(text).summary().splitlines()
    assert max(map(cell_len, lines)) <= 100
    assert sum(line.endswith("1   100 ns    0.00%") for line in lines) == 29


def test_names_stay_text():
    text = profile_named("[/b]:cat:\x1b\n\u202e").summary()
    assert all(line.isprintable() for line in text.split("\n"))
    assert r"Model      [/b]:cat:\x1b\n\u202e" in text
    assert r"   0  [/b]:cat:\x1b\n\u202e  " in text
