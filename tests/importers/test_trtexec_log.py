"""The table of trtexec's --dumpProfile."""

import pytest

import opscope
from tests.importers.checks import assert_behaves, load_text, refusal, totals

LAYERS = {
    "stem + act": 2.0,
    "Reformatting CopyNode for Input Tensor 0 to head": 0.5,
    "{ForeignNode[head...out]}": 1.5,
    "[HostToDeviceCopy 0.5 1]": 0.0012,
}
STAMP = "[03/04/2031-10:11:12] [I] "


def dumped(name_first=False, has_median=True, count=100, stamp=STAMP):
    """In trtexec's layout. `LAYERS` has each layer's mean."""
    whole = sum(LAYERS.values())
    titles = ["Time(ms)", "Avg.(ms)", *["Median(ms)"] * has_median, "Time(%)"]
    if name_first:
        titles = ["Time (ms)", "Avg. Time (ms)", *["Median Time (ms)"] * has_median, "Time %"]

    def line(name, cells):
        figures = "".join(f"{cell:>19}" for cell in cells)
        return f"{name:>50}{figures}" if name_first else f"{figures}   {name}"

    def row(name, ms):
        median = [f"{ms / 2:.4f}"] * has_median
        return line(name, [f"{ms * count:.2f}", f"{ms:.4f}", *median, f"{100 * ms / whole:.1f}"])

    rows = [row(*each) for each in (*LAYERS.items(), ("Total", whole))]
    lines = [f"=== Profile ({count} iterations ) ===", line("Layer", titles), *rows]
    return "".join(f"{stamp}{each}\n" for each in lines)


@pytest.mark.parametrize("count", [3, 100])
@pytest.mark.parametrize("stamp", [STAMP, ""])
@pytest.mark.parametrize(("name_first", "has_median"), [(0, 1), (1, 1), (1, 0)])
def test_each_version_of_the_table_is_read(tmp_path, name_first, has_median, stamp, count):
    profile = load_text(tmp_path, dumped(name_first, has_median, count, stamp))
    assert totals(profile) == {n: (count, round(ms * 1e6 * count)) for n, ms in LAYERS.items()}
    stem = profile.operators[0]
    assert (stem.timed_on, stem.time.percentile(50)) == ("device", 10**6 if has_median else None)
    assert profile.backend == "tensorrt"
    assert_behaves(profile, tmp_path)


def test_a_log_of_several_runs_names_each_model(tmp_path):
    command = "&&&& RUNNING TensorRT.trtexec [TensorRT v100800] # trtexec --onnx=/m/{} --fp16\n"
    after = f"{STAMP}1.00 2.0000 3.0000 4.0 not a layer\n&&&& PASSED TensorRT.trtexec\n"
    path = tmp_path / "log"
    path.write_text("".join(command.format(n) + dumped() + after for n in ("a.onnx", "b.onnx")))
    found = [(each.model.name, list(totals(each))) for each in opscope.load_all(path)]
    assert found == [("a.onnx", list(LAYERS)), ("b.onnx", list(LAYERS))]


def test_a_part_of_a_table_is_read_with_warnings(tmp_path, warnings_logged):
    profile = load_text(tmp_path, "\n".join(dumped(count=250).splitlines()[1:4]))
    assert list(totals(profile).values()) == [(250, 500_000_000), (250, 125_000_000)]
    assert "fit about 250 runs" in warnings_logged.pop()
    assert "may be cut off" in warnings_logged.pop()


def test_a_coloured_row_is_read_and_a_lost_row_is_noticed(tmp_path, warnings_logged):
    lines = dumped().splitlines()
    lines[2] = lines[2].replace(STAMP, f"{STAMP}\x1b[31m") + "\x1b[0m"
    del lines[3]
    assert next(iter(totals(load_text(tmp_path, "\n".join(lines))))) == "stem + act"
    assert "400.12 ms, whose rows add up to 350.12 ms" in warnings_logged.pop()


def test_a_log_without_the_table_says_how_to_get_it(tmp_path):
    message = refusal(tmp_path, "&&&& RUNNING TensorRT.trtexec [TensorRT v100100]")
    assert "has no table of layers; run it with --dumpProfile" in message
