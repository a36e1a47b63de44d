import json

import pytest

import opscope
from opscope._cli.main import main
from tests.importers.checks import AWKWARD_NAMES, assert_behaves, load_text, refusal, totals

# A type, a name, the microseconds of a call, and the calls in a run.
ROWS = [
    ("CONV_2D", "[net/conv, net/extra]:0", 600, 1),
    ("Convolution (NHWC, F32) GEMM", "Delegate/Convolution (NHWC, F32) GEMM:0", 100, 3),
    ("SOFTMAX", "[]:2", 100, 1),
]
TOTALS = {
    "net/conv": (50, 30_000_000),
    "Delegate/Convolution (NHWC, F32) GEMM:0": (150, 15_000_000),
    "SOFTMAX_2": (50, 5_000_000),
}
REGULAR = "Operator-wise Profiling Info for Regular Benchmark Runs:"


def section(rows, layout="table", runs=50):
    whole = sum(us * calls for *_, us, calls in rows)
    start = ["start"] if layout == "old" else []
    columns = [
        "node type",
        *start,
        "first",
        "avg ms",
        "%",
        "cdf%",
        "mem KB",
        "times called",
        "Name",
    ]

    def line(cells):
        return ", ".join(cells) if layout == "csv" else "".join(f"\t{cell:>9}" for cell in cells)

    header = line(
        [c.lower().replace("g m", "g_m") if layout == "csv" else f"[{c}]" for c in columns]
    )
    table = [
        line(
            [
                *(op_type, *["0.000"] * len(start), "9.000", f"{us / 1000:.3f}"),
                *(f"{100 * us * calls / whole:.3f}%", "1.000%", "0.000", str(int(calls)), name),
            ]
        )
        for op_type, name, us, calls in rows
    ]
    return [
        *("=" * 30 + " Run Order " + "=" * 30, header, *table, ""),
        *("=" * 30 + " Top by Computation Time " + "=" * 30, header, *table, ""),
        f"Number of nodes executed: {len(rows)}",
        f"Timings (microseconds): count={runs} first=1 curr=1 min=1 max=9999 avg={whole} std=1",
        "Memory (bytes): count=0",
    ]


def output(layout="table", model="net.tflite"):
    return [
        "STARTING!",
        f"Graph: [/data/local/tmp/{model}]",
        "Num threads: [4]",
        "count=9 first=5000 curr=1200 min=1100 max=5000 avg=1600 std=3",
        "count=50 first=1100 curr=1000 min=990 max=1500 avg=1020.5 std=2 p5=995 median=1010",
        "Inference timings in us: Init: 700, First inference: 5000, Warmup (avg): 1600, "
        "Inference (avg): 1020.5",
        "Profiling Info for Benchmark Initialization:",
        *section([("AllocateTensors", "AllocateTensors/0", 300, 1)], layout, runs=1),
        REGULAR,
        *section(ROWS, layout),
    ]


def outline(profile):
    return [
        (op.name, op.parent and op.parent.name, op.self_ns // 50_000) for op in profile.operators
    ]


@pytest.mark.parametrize("layout", ["table", "old", "csv"])
@pytest.mark.parametrize(
    "prefix",
    [
        "",
        "INFO: ",
        "01-02 03:04:05.678  4321  4321 I tflite  : ",
        "I/tflite  ( 4321): ",
        "2026-01-02 03:04:05.678901: I tools/benchmark_model.cc:469] ",
        "I0000 00:00:1700000000.123456    77 benchmark_model.cc:12] ",
    ],
)
def test_totals_are_those_of_the_regular_runs(tmp_path, layout, prefix):
    profile = load_text(tmp_path, "".join(f"{prefix}{line}\n" for line in output(layout)))
    assert totals(profile) == TOTALS
    assert [op.op_type for op in profile.operators] == [row[0] for row in ROWS]
    assert [op.index for op in profile.operators] == [0, None, 2]
    latency = profile.latency
    assert (latency.count, latency.mean_ns, latency.max_ns) == (50, 1_020_500, 1_500_000)
    assert (latency.percentile(50), latency.percentile(99)) == (1_010_000, None)
    assert (profile.model.name, profile.environment) == ("net.tflite", {"threads": 4})
    assert (profile.load_ns, profile.remainder_ns) == (700_000, 50 * 20_500)


def test_pasted_or_saved_again_it_reads_the_same(tmp_path):
    assert totals(load_text(tmp_path, "\n".join(output()).replace("\t", " "))) == TOTALS
    rows = [("ADD", "[sum]:0", 250, 1)]
    again = "\n".join(section(rows, "csv")).replace(", ", ";").replace(".", ",")
    assert totals(load_text(tmp_path, again)) == {"sum": (50, 12_500_000)}


def test_the_csv_file_alone_has_no_latency(tmp_path):
    profile = load_text(tmp_path, "\n".join([REGULAR, *section(ROWS, "csv")]))
    assert (totals(profile), profile.latency.count, profile.remainder_ns) == (TOTALS, 0, None)
    assert profile.operators[0].time.min_ns is None
    assert_behaves(profile, tmp_path)


def test_a_subgraph_and_a_delegates_operators_count_once(tmp_path):
    main = [("WHILE", "[loop]:0", 500, 1), ("TfLiteGpuDelegateV2", "[out]:7", 500, 1)]
    lines = [
        *("Primary graph (name: main) profile:", *section(main)),
        *("Subgraph (index: 1, name: body) profile:", *section([("ADD", "[i]:0", 100, 2.5)])),
        *("Delegate internal: ", *section([("DelegateOpInvoke", "Delegate/conv:0", 400, 1)])),
    ]
    profile = load_text(tmp_path, "\n".join(lines))
    assert outline(profile) == [
        ("loop", None, 250),
        ("i", "loop", 250),
        ("out", None, 100),
        ("Delegate/conv:0", "out", 400),
    ]
    assert profile.operators[1].time.count == 125
    assert (profile.operators[3].op_type, profile.operators[3].placement) == ("conv", main[1][0])
    assert_behaves(profile, tmp_path)


def test_loops_that_cannot_be_told_apart_become_one(tmp_path):
    main = [("WHILE", "[a]:0", 600, 1), ("WHILE", "[b]:1", 400, 1)]
    lines = [
        *("Primary graph profile:", *section(main)),
        *("Subgraph (index: 1) profile:", *section([("IF", "[inner]:0", 500, 1)])),
        *("Subgraph (index: 2) profile:", *section([("ADD", "[i]:0", 450, 1)])),
    ]
    profile = load_text(tmp_path, "\n".join(lines))
    assert outline(profile) == [("a + b", None, 550), ("i", "a + b", 450)]


def test_each_benchmark_in_a_log_is_a_profile(tmp_path):
    text = "\n".join(output() + output(model="other.tflite") + output())
    assert "several models ('net.tflite', 'other.tflite', 'net.tflite#2')" in refusal(
        tmp_path, text
    )
    assert [totals(each) for each in opscope.load_all(tmp_path / "file")] == [TOTALS] * 3


def test_without_tables_there_is_only_latency(tmp_path):
    profile = load_text(tmp_path, "\n".join(output()[:6]))
    assert (profile.capture, profile.latency.min_ns) == ("runs", 990_000)
    assert_behaves(profile, tmp_path)
    assert "--enable_op_profiling=true" in refusal(tmp_path, "\n".join(output()[6:12]))


def test_lost_lines_are_warned_of(tmp_path, warnings_logged):
    lines = section(ROWS)
    assert len(load_text(tmp_path, "\n".join(lines[:3] + lines[4:])).operators) == 2
    assert "has 2 rows of a table of 3" in warnings_logged.pop()
    assert totals(load_text(tmp_path, "\n".join(lines[:3]))) == {"net/conv": (1, 600_000)}
    assert "it is taken to be of 1 run" in warnings_logged.pop()


def test_times_that_fit_in_64_bits_only_one_by_one_are_refused(tmp_path):
    """A saved file could not hold them. A child's time counts in its parent's too."""
    us = 2**63 // 50_000 * 3 // 4
    lines = [
        *("Primary graph (name: main) profile:", *section([("WHILE", "[loop]:0", us, 1)])),
        *("Subgraph (index: 1, name: body) profile:", *section([("ADD", "[i]:0", us, 1)])),
    ]
    assert "add up past 64 bits" in refusal(tmp_path, "\n".join(lines))


def test_names_stay_as_they_are(tmp_path):
    rows = [("ADD", f"[{name}]:{at}", 100, 1) for at, name in enumerate(AWKWARD_NAMES)]
    profile = load_text(tmp_path, "\n".join(section(rows)))
    assert list(totals(profile)) == AWKWARD_NAMES
    assert_behaves(profile, tmp_path)


def test_a_partition_is_not_paired_with_the_node_that_it_is_named_after(tmp_path):
    def load(*rows):
        return load_text(tmp_path, "\n".join([REGULAR, *section(rows)]))

    on_cpu = load(("CONV_2D", "[stem]:0", 30_000, 1), ("RESHAPE", "[flat]:1", 10, 1))
    delegated = load(("TfLiteGpuDelegateV2", "[flat]:2", 8000, 1))
    found = {(row.name, row.family): row.match for row in opscope.diff(on_cpu, delegated).rows}
    assert found == {
        ("stem", "convolution"): "went",
        ("flat", "layout"): "went",
        ("flat", "partition"): "appeared",
    }
    assert [row.match for row in opscope.diff(delegated, delegated).rows] == ["name"]


def test_flex_is_no_accelerator(tmp_path):
    def summary(delegate):
        rows = [("CONV_2D", "[stem]:0", 300, 1), (delegate, "[rest]:2", 80, 1)]
        return load_text(tmp_path, "\n".join([REGULAR, *section(rows)])).summary()

    assert "fell back to the CPU" in summary("TfLiteGpuDelegateV2")
    assert "fell back" not in summary("TfLiteFlexDelegate")
    assert "timed on the host" not in summary("TfLiteFlexDelegate")


def test_diff_pairs_a_logs_benchmarks_by_model_and_settings(tmp_path, capsys):
    def log(name, *benchmarks):
        lines = [
            line
            for model, threads, gpu, us in benchmarks
            for line in (
                *(
                    "STARTING!",
                    f"Num threads: [{threads}]",
                    f"Graph: [{model}]",
                    f"Use gpu: [{gpu}]",
                ),
                *[f"count=50 first={us} curr={us} min={us} max={us} avg={us} std=0"] * 2,
                f"Inference timings in us: Init: 9, First inference: {us}, Inference (avg): {us}",
            )
        ]
        (tmp_path / name).write_text("\n".join(lines))
        return str(tmp_path / name)

    one, two, gpu, other = ("a", 1, 0, 800), ("a", 2, 0, 420), ("a", 1, 1, 90), ("b", 1, 0, 5)
    logs = log("old", gpu, one, two, other), log("new", other, one, one, two, gpu)
    assert main(["diff", *logs, "--fail-above", "10%", "--format", "json"]) == 0
    output = capsys.readouterr()
    runs = [json.loads(line)["run"] for line in output.out.splitlines()]
    pairs = [(run["before_ns"], run["after_ns"]) for run in runs]
    assert pairs == [(us * 1000, us * 1000) for us in (90, 800, 420, 5)]
    assert output.err == "opscope: 'a#2' did not run on both sides, so it is not compared\n"

    logs = log("old", one, two), log("new", ("a", 2, 1, 80), gpu)
    assert main(["diff", *logs, "--format", "json"]) == 0
    runs = [json.loads(line)["run"] for line in capsys.readouterr().out.splitlines()]
    assert [run["after_ns"] for run in runs] == [90_000, 80_000]


def test_xnnpack_that_is_turned_off_is_a_setting(tmp_path):
    lines = output()
    lines[2:2] = ["Use xnnpack: [0]", "Use gpu: [0]", "Allow fp16: [1]", "Input shapes: []"]
    settings = load_text(tmp_path, "\n".join(lines)).environment["settings"]
    assert settings == "Allow fp16: 1; Use xnnpack: 0"
