import io
import sys
from dataclasses import replace

import pytest
from rich.cells import cell_len

from opscope._cli.main import main
from opscope._profile.columns import frozen
from opscope._profile.model_info import ModelInfo
from opscope._profile.runs import RunInFlight
from opscope._profile.shape_classes import FIXED, ClassRow, by_label
from opscope._profile.stats import make_stats
from opscope._profile.tensor_spec import TensorSpec
from opscope._text.sizes import short_labels
from tests.profiles import (
    ENVIRONMENT,
    MS,
    RunRow,
    changed,
    loop_profile,
    make_profile,
    minute,
    operator,
    stats_of,
)

US = 1000
TIMES = "\N{MULTIPLICATION SIGN}"


def block(profile, title, brief=True):
    """The lines of the part that starts with `title`, with single spaces, or None."""
    for part in profile.summary(brief).split("\n\n"):
        if part.startswith(title):
            return [" ".join(line.split()) for line in part.splitlines()]
    return None


def costliest(*operators, runs=1):
    total_ns = sum(row.time.total_ns for row in operators if row.parent is None)
    profile = make_profile(operators, [RunRow(total_ns // runs)] * runs)
    return block(profile, "Costliest operators")[1:]


def size(label, samples_ns, *operator_ns):
    return ClassRow(label, stats_of(samples_ns), len(samples_ns), frozen(operator_ns))


@pytest.mark.parametrize(
    "name", ["/encoder/layer.{}/output/dense/MatMul", "blocks.{}.mlp.fc1", "bert/layer_{}/fc_2"]
)
def test_repeated_layers_are_folded(name):
    layers = [operator(name.format(n), "MatMul", [100]) for n in range(6)]
    assert costliest(operator("head", "Gemm", [400]), *layers)[:2] == [
        f"{name.format('*')} {TIMES}6 MatMul 600 ns 60.00%",
        "head Gemm 400 ns 40.00%",
    ]


def test_the_steps_of_one_layer_stay_apart():
    steps = [operator(f"/layer.{n}/Add_{step}") for n in range(2) for step in (1, 2)]
    assert [line.split()[0] for line in costliest(*steps)[:2]] == [
        "/layer.*/Add_1",
        "/layer.*/Add_2",
    ]


def test_a_layer_that_is_always_slower_is_not_hidden():
    layers = [operator(f"/layer.{n}/Add", samples_ns=[700 if n == 2 else 100]) for n in range(4)]
    assert costliest(*layers)[:2] == [
        "/layer.2/Add Add 700 ns 70.00%",
        f"/layer.*/Add {TIMES}3 Add 300 ns 30.00%",
    ]


def test_numbered_nodes_are_folded_only_if_their_inputs_are_alike():
    def conv(number, ns, channels):
        inputs = (TensorSpec(name=f"in{number}", dtype="float32", shape=(1, channels)),)
        return operator(f"Conv_{number}", "Conv", [ns], inputs=inputs)

    assert costliest(conv(1, 300, 8), conv(2, 400, 8), conv(3, 300, 16))[:2] == [
        "Conv_2 and 1 alike Conv 700 ns 70.00%",
        "Conv_3 Conv 300 ns 30.00%",
    ]


def test_the_operators_that_are_left_out_are_added_up():
    lines = costliest(*(operator(f"node{n}") for n in range(25)))
    assert lines[10] == "(15 more; --all lists every operator) 1.50 us 60.00%"


def note_with(samples_ns, **fields):
    small = replace(operator("small", samples_ns=samples_ns), **fields)
    lines = costliest(small, operator("large", samples_ns=[100 * US] * 1000), runs=1000)
    return " ".join(lines[3:])


def test_a_stalled_call_is_named():
    assert note_with([10 * US] * 999 + [200 * MS]) == (
        'Note: One slow call of 200 ms is 95% of the time of "small". Its usual call takes 10.1 us.'
    )


def test_a_few_stalled_calls_are_named():
    assert note_with([10 * US] * 996 + [50 * MS] * 3 + [60 * MS]).startswith(
        "Note: 4 slow calls of up to 60.0 ms are 9"
    )


def test_a_stall_is_found_without_a_histogram():
    time = make_stats(1000, 999 * 10 * US + 200 * MS, 10 * US, 200 * MS)
    assert "One slow call of 200 ms is 95%" in note_with([], time=time)


@pytest.mark.parametrize(
    "samples_ns", [[10 * US] * 999 + [MS], [10 * US] * 900 + [2 * MS] * 100, [200 * MS]]
)
def test_a_small_or_common_delay_is_no_stall(samples_ns):
    assert note_with(samples_ns) == ""


def test_a_childs_stall_is_not_its_parents():
    parent = operator("loop", "Loop", [300 * US] * 999 + [200 * MS + 290 * US])
    child = operator("step", samples_ns=[10 * US] * 999 + [200 * MS], parent=0)
    note = " ".join(costliest(parent, child, runs=1000)[3:])
    assert '"step"' in note and "other operator" not in note


def sized_profile():
    classes = [
        size("length≤16", [MS] * 4, 3 * MS, MS),
        size("length≤128", [6 * MS], 2 * MS, 4 * MS),
    ]
    operators = [operator("a", samples_ns=[5 * MS]), operator("b", samples_ns=[5 * MS])]
    return make_profile(operators, [RunRow(MS)] * 4 + [RunRow(6 * MS)], classes=by_label(classes))


def test_sizes_are_listed_by_their_time():
    assert block(sized_profile(), "Sizes") == [
        "Sizes runs p50 p99 share",
        "length≤128 1 6.00 ms 6.00 ms 60.00%",
        "length≤16 4 1.00 ms 1.00 ms 40.00%",
    ]
    assert block(sized_profile(), "By size", brief=False)[3:] == [
        "length≤128",
        "1 6.00 ms 6.00 ms 60.00% b 66.67%",
        "length≤16",
        "4 1.00 ms 1.00 ms 40.00% a 75.00%",
    ]


def test_runs_from_a_file_without_classes_have_a_row():
    merged = changed(sized_profile(), latency=stats_of([MS] * 4 + [6 * MS] + [5 * MS] * 2))
    assert block(merged, "Sizes")[-1] == "(size not recorded) 2 - - 50.00%"


def test_one_fixed_shape_has_no_sizes():
    assert block(loop_profile(), "Sizes") is None
    assert block(loop_profile(classes=(size(FIXED, [8000, 12000], 0, 0, 0),)), "Sizes") is None


def test_a_file_without_classes_shows_the_sizes_in_its_ring():
    runs = [RunRow(n * MS, input_shapes={"ids": (1, n)}) for n in (3, 3, 14)]
    assert block(make_profile(runs=runs), "Sizes") == [
        "Sizes, in the latest 3 runs runs p50 p99 share",
        "ids[1]≤16 1 14.0 ms 14.0 ms 70.00%",
        "ids[1]≤4 2 3.00 ms 3.00 ms 30.00%",
    ]


def test_long_labels_keep_what_tells_them_apart():
    labels = [f"batch=1, length={n}, past_sequence_length≤{p}, total≤{p}" for n, p in ("14", "28")]
    assert short_labels(labels, 60) == labels
    assert short_labels([*labels, "other sizes"], 40) == [
        "length=1, past_sequence_length≤4, ...",
        "length=2, past_sequence_length≤8, ...",
        "other sizes",
    ]
    assert short_labels(labels, 28)[0] == "length=1, past...ngth≤4, ..."


def crowded_profile(text):
    """A profile with every field, notice and part that a summary can have."""
    operators = [
        operator(f"{text}{n}", f"{text}{n}", [US] * 30 + [MS], placement=f"{text}{n % 9}")
        for n in range(50)
    ]
    operators.append(operator("copy", "MemcpyToHost"))
    slow = [RunRow(99 * MS, id=n, tag=text, error=text if n % 2 == 0 else None) for n in range(20)]
    classes = [size(f"{text}≤{1 << n}, b{text}={n}", [US], *[1] * 51) for n in range(32)]
    calls = [1] * 51
    environment = {"threads": 99, "arena_bytes": 2, "arena_used_bytes": 1}
    profile = make_profile(
        operators,
        [RunRow(MS, truncated=True)] * 40,
        slow,
        model=ModelInfo(text, "1"),
        backend=text,
        capture_reason=text,
        environment=ENVIRONMENT | environment | {"device": text, "engine_cache": text},
        overwritten_runs=5,
        sample_every=2,
        classes=by_label(classes),
        minutes=tuple(
            replace(minute(n, [MS << n] * 99, calls, calls), class_runs={classes[n].label: 99})
            for n in range(5)
        ),
    )
    flying = RunInFlight(run=profile.slow_runs[1], elapsed_ns=MS, usual_ns=US, operator=text)
    return changed(profile, in_flight=(flying,) * 9)


@pytest.mark.parametrize(
    "text", ["a", "word " * 12, "word " * 200, "卷积" * 200, "\n\x1b[2J" * 99], ids=range(5)
)
def test_it_fits_a_screen_whatever_the_profile_holds(text):
    profile = crowded_profile(text)
    brief, whole = profile.summary(brief=True), profile.summary()
    lines = brief.split("\n")
    assert len(lines) <= 40
    assert all(line.isprintable() and cell_len(line) <= 100 for line in whole.split("\n"))
    starts = "Latency", "In flight", "Sizes", "Costliest", "Note:", "Slow runs", "Types", "History"
    assert all(any(line.startswith(start) for line in lines) for start in (*starts, "Notice"))
    assert whole.startswith(brief + "\n\n")
    assert len(block(profile, "Operators in order", brief=False)) == 3 + 51 + 2
    assert "5 older runs overwritten" in whole


def test_a_field_that_is_cut_is_whole_in_the_details():
    reason = " ".join(f"word{n}" for n in range(100))
    profile = loop_profile(capture_reason=reason)
    assert block(profile, "Model")[3].endswith("...")
    assert " ".join(block(profile, "Recording", brief=False)[2:]) == f"Capture native: {reason}"


@pytest.mark.parametrize(
    ("on_terminal", "flags", "brief"),
    [(True, [], True), (True, ["--all"], False), (False, [], False), (False, ["--brief"], True)],
)
def test_the_command_is_brief_on_a_terminal(tmp_path, monkeypatch, on_terminal, flags, brief):
    loop_profile().save(tmp_path / "p.json")
    output = io.TextIOWrapper(io.BytesIO(), encoding="utf-8")
    output.isatty = lambda: on_terminal
    monkeypatch.setattr(sys, "stdout", output)
    assert main(["summary", str(tmp_path / "p.json"), *flags]) == 0
    output.seek(0)
    assert output.read() == loop_profile().summary(brief) + "\n"


def test_brief_and_all_exclude_each_other(capsys):
    assert main(["summary", "p.json", "--brief", "--all"]) == 2
    assert "not allowed with" in capsys.readouterr().err
