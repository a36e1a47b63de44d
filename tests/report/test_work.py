"""Known names, work, rates, the roofline, memory and advice in the page."""

import json
from dataclasses import replace

import numpy as np
import pytest

from opscope._api.profile import data_of
from opscope._profile.columns import frozen
from opscope._profile.described_run import CallFigures, DescribedRun, LiveTensor
from opscope._profile.model_info import MachinePeak
from opscope._profile.shape_classes import ClassRow, already_read
from opscope._profile.tensor_spec import TensorSpec
from opscope._text.advice import AdviceText
from opscope._words import printable
from tests.profiles import (
    ENVIRONMENT,
    MS,
    RunRow,
    changed,
    make_profile,
    operator,
    stats_of,
    totals_only_profile,
)
from tests.report.pages import AWKWARD, UNREACHABLE, facts, incident, open_file, rows, text
from tests.work import rated

MIB = 2**20
PEAK = MachinePeak(100 * 10**9, 400 * 10**9, 20 * 10**9)
NAMES = ["stem/Conv", "act", "head"]
WORK = ("Operator", "Written", "FLOPs", "Rate")


def tensor(name, *shape):
    return TensorSpec(name, np.dtype("float32"), shape, None)


def run_of(length, **fields):
    """At a length of 64, the operators take 4, 2 and 2 ms with no gap."""
    unit = MS * length // 64
    events = [(0, 0, 4 * unit), (1, 4 * unit, 2 * unit), (2, 6 * unit, 2 * unit)]
    return RunRow(8 * unit, events, input_shapes={"x": (1, length)}, **fields)


def class_of(length, runs, part, peak_tensor="features"):
    """Its described run has the figures of a length of 64, divided by `part`."""
    figures = {
        "y_nchwc": (336 * 10**6, 4 * 10**6, 2 * MIB, 2 * MIB),
        "act": (None, 8 * 10**6, 2 * MIB, 4 * MIB),
        "head": (20 * 10**6, 40 * 10**6, 4096, MIB),
    }
    calls = {name: CallFigures(*(n and n // part for n in of)) for name, of in figures.items()}
    live = (LiveTensor(tensor(peak_tensor, 8, length), 2 * MIB // part),)
    described = DescribedRun({"x": (1, length)}, calls, live, 10 * MIB // part)
    times = frozen([sum(run.events[at][2] for run in runs) for at in range(3)])
    latency = stats_of(run.duration_ns for run in runs)
    return ClassRow(f"length≤{length}", latency, len(runs), times, already_read(described))


def described(word=None, **fields):
    """Ten runs each of the lengths 64 and 16, and run 21 of 48. `word` is put in users' texts."""
    long, short, other = [run_of(64)] * 10, [run_of(16)] * 10, run_of(48)
    runs = [*long, *short, other]
    conv, act, head = ([run.events[at][2] for run in runs] for at in range(3))
    operators = [
        operator(
            "y_nchwc",
            "Conv",
            conv,
            sources=(word or "stem/Conv", "stem/Relu"),
            inputs=(tensor("x", 1, 64), tensor(word or "w", 8, 1)),
            weights=(tensor(word or "w", 8, 1),),
            outputs=(tensor("y", 8, 64),),
            attributes=(word or "group=1", "activation=Relu"),
        ),
        operator("act", "Gelu", act),
        operator("head", "MatMul", head, inputs=(tensor("z", 8, 64),)),
    ]
    defaults = {
        "classes": (class_of(64, [*long, other], 1, word or "features"), class_of(16, short, 8)),
        "dimensions": {"x": (1, "length")},
        "environment": ENVIRONMENT | {"threads": 1},
        "machine_peak": PEAK,
    }
    profile = make_profile(operators, runs, **defaults | fields)
    labels = ("length≤64",) * 10 + ("length≤16",) * 10 + ("length≤64",)
    return changed(profile, run_table=replace(data_of(profile).run_table, shape_class=labels))


def sections(page):
    return page.locator("#contents button").all_text_contents()


def show_run(page, run_id):
    page.locator("#timeline").get_by_label("Find").fill(str(run_id))


def heights(page, *places):
    """How far up the strip of memory is filled, in pixels, at these fractions of its width."""
    return page.locator(".under-tracks canvas").evaluate(
        """async (canvas, places) => {
            await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
            const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d", {
                willReadFrequently: true,
            });
            copy.drawImage(canvas, 0, 0);
            return places.map((place) => {
                const { data } = copy.getImageData(place * canvas.width, 0, 1, canvas.height - 1);
                const alphas = data.filter((_, at) => at % 4 === 3);
                return alphas.length - 1 - alphas.lastIndexOf(0);
            });
        }""",
        list(places),
    )


def test_an_operator_leads_with_its_known_name_and_is_found_by_any(report):
    page = report(described())
    assert rows(page, "Operators", "Operator")[:3] == NAMES
    assert rows(page, "Operators of length≤64", "Operator") == NAMES
    assert "stem/Conv (Conv) takes" in text(page, "#summary")
    for word in ("y_nchwc", "stem/conv", "stem/relu"):
        page.locator("#operators").get_by_label("Search").fill(word)
        assert rows(page, "Operators", "Operator") == ["stem/Conv", "Those found"]
    page.locator("#operators tbody button").click()
    expected = {
        "Name": "stem/Conv",
        "In the runtime": "y_nchwc",
        "Sources": "stem/Conv, stem/Relu",
        "Inputs, when first seen": "x float32 [1, 64]",
        "Weights": "w float32 [8, 1]",
        "Outputs, when first seen": "y float32 [8, 64]",
        "Attributes": "group=1; activation=Relu",
        "With the model's inputs": "x [1, 64]",
        "Bytes of output": "2,097,152",
        "Read and written": "3.81 MiB",
        "Live meanwhile": "2.00 MiB",
        "Arithmetic": "336 MFLOP",
        "Median call": "4.00 ms",
        "Rate": "84.0 GFLOP/s, 84% of peak",
    }
    assert facts(page, "#operators tr.detail").items() >= expected.items()


def test_work_follows_the_chosen_size_and_adds_up_in_groups(report):
    page = report(described())
    assert rows(page, "Operators", *WORK, "Of peak")[:3] == [
        ("stem/Conv", "2.00 MiB", "336 M", "84.0 GFLOP/s", "84%"),
        ("act", "2.00 MiB", "", "4.00 GB/s", ""),
        ("head", "4.00 KiB", "20.0 M", "10.0 GFLOP/s", "10%"),
    ]
    assert "x [1, 64]. Rates use the median call in 10 runs" in text(page, "#operators .note")
    page.locator("#roofline select").select_option("length≤16")
    assert page.get_by_label("Work at").input_value() == "length≤16"
    assert rows(page, "Operators", *WORK)[0] == ("stem/Conv", "256 KiB", "42.0 M", "42.0 GFLOP/s")
    assert "x [1, 16]" in text(page, "#operators .note")
    page.get_by_label("Group by").select_option("Placement")
    assert rows(page, "Operators", *WORK)[0] == ("CPUExecutionProvider3", "513 KiB", "44.5 M", "")


def test_the_roofline_reads_out_an_operator_and_opens_it(report):
    page = report(described())
    assert "peak is 100 GFLOP/s in float32. One thread reads 20.0 GB/s" in text(page, "#roofline")
    canvas = page.locator("#roofline canvas")
    canvas.press("Home")
    assert text(page, "#roofline .readout") == (
        "head (MatMul): 10.0 GFLOP/s, 10% of peak. 20.0 MFLOP in 2.00 ms, 0.5 FLOPs a byte."
    )
    canvas.press("Enter")
    assert facts(page, "#operators tr.detail")["Name"] == "head"
    canvas.click(position={"x": canvas.bounding_box()["width"] - 100, "y": 60})
    assert rows(page, "Operators", "Operator") == ["stem/Conv", "Those found"]
    assert facts(page, "#operators tr.detail")["Name"] == "stem/Conv"


def test_without_a_peak_there_is_the_rate_alone(report):
    page = report(described(machine_peak=None))
    assert "There are no roofs" in text(page, "#roofline")
    assert "Of peak" not in text(page, "#operators thead")
    page.locator("#operators tbody button").first.click()
    assert facts(page, "#operators tr.detail")["Rate"] == "84.0 GFLOP/s"


def test_memory_is_drawn_in_step_with_the_timeline(report):
    page = report(described())
    assert rows(page, "Sizes", "Peak memory", "Arena") == [
        ("4.00 MiB", "10.0 MiB"),
        ("512 KiB", "1.25 MiB"),
    ]
    assert (
        "Live tensors peak at 4.00 MiB for length≤64, during act. "
        "The runtime's arena holds 10.0 MiB."
    ) in text(page, "#summary")
    show_run(page, 2)
    assert facts(page, ".memory") == {
        "Peak": "4.00 MiB",
        "During": "act",
        "Arena": "10.0 MiB, 2.5\N{MULTIPLICATION SIGN} the peak",
    }
    label = "Largest tensors at the peak"
    assert rows(page, label, label, "Size") == [("features float32 [8, 64]", "2.00 MiB")]
    assert page.locator(".caution").count() == 0
    # The arena's 10 MiB are 77 pixels.
    assert heights(page, 0.3, 0.6, 0.8) == [15, 31, 8]
    page.locator(".memory .link").click()
    assert text(page, "#timeline > .readout").startswith(
        "act (Gelu): 2.00 ms at 4.00 ms, 4.00 MiB live."
    )
    page.locator(".under-tracks canvas").press("Enter")
    assert heights(page, 0.12, 0.3, 0.8, 0.9) == [15, 31, 31, 8]
    page.locator(".under-tracks canvas").hover(position={"x": 20, "y": 50})
    assert text(page, "#timeline > .readout").startswith("stem/Conv (Conv): 4.00 ms")

    show_run(page, 12)
    assert facts(page, ".memory")["Peak"] == "512 KiB"
    show_run(page, 21)
    assert facts(page, ".memory")["Peak"] == "4.00 MiB"
    assert "with the inputs x [1, 64]. This run had other shapes" in text(page, ".caution")


def test_a_size_may_have_only_an_arena_or_no_description(report):
    profile = described()
    long, short = data_of(profile).classes
    arena = DescribedRun({"x": (1, 64)}, {}, (), 3 * MIB)
    classes = replace(long, describe=already_read(arena)), replace(short, describe=None)
    page = report(changed(profile, classes=classes))
    assert "Roofline" not in sections(page)
    assert "Peak memory" not in text(page, "#sizes thead")
    assert "The runtime's arena holds 3.00 MiB for length≤64." in text(page, "#summary")
    show_run(page, 2)
    assert facts(page, ".memory") == {"Arena": "3.00 MiB"}
    assert page.locator(".under-tracks").count() == 0
    show_run(page, 12)
    assert page.locator(".memory").count() == 0
    assert "No run of this size was described" in text(page, "#timeline")


@pytest.mark.parametrize("make", [incident, totals_only_profile])
def test_a_profile_without_the_figures_has_no_place_for_them(report, make):
    page = report(make())
    assert "Roofline" not in sections(page)
    assert page.locator("#operators th").last.text_content() == "Share"
    assert page.locator(".memory, .under-tracks").count() == 0
    assert "Memory" not in text(page, "#summary")


def test_an_opened_file_shows_the_work_and_memory_that_it_holds(report, tmp_path):
    page = report(described())
    saved = (tmp_path / "first.json").read_bytes()
    assert open_file(page, "saved.json", saved) == ""
    assert rows(page, "Operators", *WORK[:3])[0] == ("y_nchwc", "2.00 MiB", "336 M")
    assert "Rate" not in text(page, "#operators thead")
    assert "Roofline" not in sections(page)
    show_run(page, 2)
    assert heights(page, 0.3, 0.6, 0.8) == [15, 31, 8]

    damaged = json.loads(saved)
    damaged["shape_classes"][1]["described_run"]["live_bytes"].pop()
    assert "shape_classes[1].described_run.live_bytes is not as the format says" in open_file(
        page, "damaged.json", json.dumps(damaged).encode()
    )


def test_advice_follows_the_summary_and_users_text_stays_text(report, monkeypatch):
    def advice(profile):
        command = "opscope bench model.onnx --threads 1,4"
        paragraph = f"Look at {printable(AWKWARD)}. To prove it: {command}"
        return [AdviceText("rule", "Look.", paragraph, command, profile.operators[:1], 0.5)]

    monkeypatch.setattr("opscope._report.work.advice_texts", advice)
    page, shown = report(described(AWKWARD)), printable(AWKWARD)
    assert sections(page)[:2] == ["Summary", "Advice"]
    assert text(page, "#advice h3") == "Look."
    assert text(page, "#advice p") == f"Look at {shown}. To prove it:"
    assert text(page, "#advice code") == "opscope bench model.onnx --threads 1,4"
    page.locator("#advice button").click()
    detail = facts(page, "#operators tr.detail")
    assert [detail[key] for key in ("Name", "Weights", "Attributes")] == [
        shown,
        f"{shown} float32 [8, 1]",
        f"{shown}; activation=Relu",
    ]
    show_run(page, 2)
    assert text(page, ".memory td") == f"{shown} float32 [8, 64]"
    assert page.locator("#made, img").count() == 0


@pytest.mark.parametrize("width", [390, 1024])
def test_the_new_figures_can_be_read_in_a_narrow_window(report, width):
    page = report(described())
    page.set_viewport_size({"width": width, "height": 800})
    page.locator("#operators tbody button").first.click()
    assert page.evaluate(UNREACHABLE) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_diff_tells_more_work_from_slower(report):
    before = rated.rated([rated.run(1000)] * 20)
    page = report(before, rated.rated([rated.run(2000)] * 20, flops=100_000, live_bytes=3072))
    assert rows(page, "Changes by work", "Operator", "Work after", "Rate after", "Note") == [
        ("product", "100 kFLOP", "50.0 GFLOP/s", "more work")
    ]
    assert facts(page, "#diff")["Memory"] == "live peak 1.00 KiB -> 3.00 KiB (+200%), in n≤4"
