"""What the page shows of each kind of profile, of two, of an opened file, and in a notebook."""

import base64
import codecs
import json
import re
from dataclasses import replace

import pytest

import opscope
from opscope._api.profile import data_of
from opscope._profile.columns import frozen
from opscope._profile.model_info import ModelInfo
from opscope._profile.tensor_spec import TensorSpec
from opscope._report.content import Shown
from opscope._report.page import page as render
from opscope._report.page_runs import Limits
from opscope._words import printable
from tests.browser import IS_FIREFOX
from tests.profiles import (
    LAYERS,
    MS,
    RunRow,
    changed,
    kept_profile,
    layered_run,
    make_profile,
    operator,
    ticks_profile,
    totals_only_profile,
)
from tests.report.pages import (
    AWKWARD,
    NAMES,
    facts,
    incident,
    open_file,
    profile_of,
    rows,
    text,
    timed_run,
)
from tests.support import ROOT, shared_data


def absences(page):
    return page.locator(".absent").all_text_contents()


def labels(page):
    return page.locator("header .badge").all_text_contents()


def test_two_files_give_the_diff_and_either_side(report):
    before, after = profile_of([timed_run()] * 40), profile_of([timed_run(8)] * 40)
    page = report(before, after)
    assert text(page, ".headline").startswith("Slower. A typical run went from 16.0 ms to 24.0 ms")
    assert text(page, ".headline") in " ".join(str(opscope.diff(before, after)).split())
    changes = rows(page, "Changes by operator", "Operator", "Before", "After", "Change")
    assert changes[0] == (NAMES[2], "2.00 ms", "10.0 ms", "+8.00 ms")
    assert changes[-1] == ("(total)", "16.0 ms", "24.0 ms", "+8.00 ms")
    assert rows(page, "Changes by family", "Change")[0] == "+8.00 ms"
    page.get_by_label("Search changes").fill("gather")
    assert rows(page, "Changes by operator", "Operator") == [NAMES[0]]

    assert (facts(page, "header")["File"], facts(page, "#summary")["p50"]) == (
        "second.json",
        "24.0 ms",
    )
    page.get_by_role("button", name="Before: first.json").click()
    assert (facts(page, "header")["File"], facts(page, "#summary")["p50"]) == (
        "first.json",
        "16.0 ms",
    )


def test_an_opened_file_replaces_everything(report):
    other = incident(model=ModelInfo("other.tflite", "1"), backend="tflite", capture="builtin")
    other = changed(other, environment={})
    page = report(other)
    own = {part: text(page, part) for part in ("#latency", "#timeline", "#operators", "#recording")}

    page = report(kept_profile(), kept_profile())
    as_saved_on_windows = json.dumps(json.loads(other.to_json()), indent=1).replace("\n", "\r\n")
    assert open_file(page, "b.json", codecs.BOM_UTF8 + as_saved_on_windows.encode()) == ""
    assert page.title() == "other.tflite · b.json · opscope"
    assert text(page, "h1") == "other.tflite"
    assert list(facts(page, "header").values())[:3] == ["b.json", "tflite", "builtin"]
    assert {part: text(page, part) for part in own} == own
    for stale in ("model.onnx", "first.json", "second.json", "Diff", "project"):
        assert stale not in page.locator("body").inner_text()
    assert text(page, ".verdict").startswith("It took 80.0 ms, 5.0× the usual 16.0 ms")  # noqa: RUF001
    assert text(page, ".explanation .note code") == "opscope explain b.json --run 7 --pid 4242"
    assert "Opened here" in text(page, "#summary .points")


def test_a_dropped_report_brings_its_explanations(report):
    page = report(kept_profile())
    page.evaluate(
        """(content) => {
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File([content], "report.html"));
            document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
        }""",
        render([Shown(data_of(incident()), "incident.json")]),
    )
    page.locator("header", has_text="incident.json").wait_for()
    assert text(page, ".verdict") == str(incident().explain(7))


def test_a_bad_file_is_refused_and_loses_nothing(report):
    good = incident().to_json().encode()
    whole_report = render([Shown(data_of(incident()))]).encode()

    def edited(change):
        saved = json.loads(good)
        change(saved)
        return json.dumps(saved).encode()

    page = report(incident())
    page.get_by_label("Search").fill("add")
    before = text(page, "header"), text(page, "main")
    for content, complaint in [
        (b" ", "is empty. Open a file written by Profile.save"),
        (b"\x89PNG\xff\x00", "is not an opscope profile."),
        (b'[{"cat": "Node"}]', "is not an opscope profile."),
        (good[:900], "is cut off or damaged."),
        (whole_report[: whole_report.index(b'"usual_runs"')], "is cut off or damaged."),
        (whole_report.replace(b'id="opscope-', b'id="opscope-9'), "is a report by another version"),
        (edited(lambda saved: saved["version"].update(major=2)), "has a newer format"),
        (edited(lambda saved: saved["operators"].pop()), "is damaged: runs.events.operator is"),
        (edited(lambda saved: saved["runs"]["duration_ns"].pop()), "is damaged: runs.duration_ns"),
        (edited(lambda saved: saved.update(time_unit="ticks", environment=None)), "is damaged"),
    ]:
        assert open_file(page, "bad.json", content).startswith(f"bad.json {complaint}")
        assert (text(page, "header"), text(page, "main")) == before
    page.get_by_label("Search").fill("gather")
    assert rows(page, "Operators", "Per run")[0] == "1.00 ms"
    first_version = (ROOT / "tests" / "kept" / "0.1.0" / "saved.json").read_bytes()
    assert open_file(page, "old.json", first_version) == ""


def test_a_diff_folds_noise_and_is_searched_by_every_word(report):
    page = report(profile_of([timed_run()] * 40), profile_of([timed_run(8)] * 40))

    def found(words):
        page.get_by_label("Search changes").fill(words)
        return rows(page, "Changes by operator", "Operator")

    assert found("") == [NAMES[2], "(5 within noise)", "(total)"]
    assert found("slower") == found("add  LAYER.0") == [NAMES[2]]
    assert sorted(found("layer matmul")) == ["(2 within noise)", NAMES[1], NAMES[3]]
    assert found("faster") == []
    assert text(page, "#diff output") == "No operator has all of those words."


def test_users_text_stays_text(report):
    fields = {"tag": AWKWARD, "host": AWKWARD, "input_shapes": {AWKWARD: (1,)}}
    runs = [RunRow(MS, [(0, 0, MS)], **fields)] * 9
    row = operator(
        AWKWARD,
        AWKWARD,
        [MS] * 9,
        placement=AWKWARD,
        sources=(AWKWARD,),
        inputs=(TensorSpec(AWKWARD, AWKWARD, None),),
    )
    profile = make_profile(
        [row],
        runs,
        slow=[RunRow(9 * MS, [(0, 0, 9 * MS)], id=99, error=AWKWARD, **fields)],
        model=ModelInfo(AWKWARD, AWKWARD),
        backend=AWKWARD,
        capture_reason=AWKWARD,
        environment={AWKWARD: AWKWARD, "runtime": AWKWARD, "cpu": AWKWARD},
    )
    page, shown = report(incident(), profile), printable(AWKWARD)

    def check():
        page.locator("#operators tbody button").click()
        assert text(page, "h1") == shown
        assert rows(page, "Operators", "Operator", "Type")[0] == (shown, shown)
        assert rows(page, "Slow runs", "Run") == [shown]
        assert facts(page, ".explanation")["Error"] == shown
        assert facts(page, "tr.detail")["Sources"] == shown
        assert page.locator("#made, img").count() == 0
        assert page.locator("script").count() == 2
        assert page.evaluate("document.documentElement.scrollWidth") <= 1280
        for part in ("header", "main", "title"):
            assert text(page, part).isprintable()

    check()
    assert shown in rows(page, "Changes by operator", "Operator")
    assert open_file(page, "<b id=made>.json", profile.to_json().encode()) == ""
    assert facts(page, "header")["File"] == "<b id=made>.json"
    assert text(page, "#summary code") == "opscope report '<b id=made>.json' -o report.html"
    check()


def test_the_policy_refuses_loads_and_markup(report):
    page = report(incident())
    pixel = base64.b64encode(b"GIF89a\x01\x00\x01\x00\x00\x00\x00;").decode()
    refused = page.evaluate(
        """(url) => new Promise((done) => {
            const seen = [];
            document.addEventListener("securitypolicyviolation", (event) => {
                if (seen.push(event.effectiveDirective) === 3) done(seen.sort());
            });
            fetch(url).catch(() => {});
            new Image().src = url;
            try { document.body.innerHTML = "<p>"; } catch {}
            setTimeout(() => done(seen), 10000);
        })""",
        f"data:image/gif;base64,{pixel}",
    )
    assert refused == ["connect-src", "img-src", "require-trusted-types-for"]
    while len(page.problems) < len(refused):  # Firefox reports them a little later.
        page.wait_for_event("pageerror" if IS_FIREFOX else "console")
    page.goto("about:blank")
    page.problems.clear()


def test_sampled_device_timed_and_truncated_data_say_so(report):
    layers = [replace(row, timed_on="device") for row in LAYERS]
    runs = [RunRow(6 * MS), layered_run(sampled=True), layered_run(2, sampled=True, truncated=True)]
    page = report(make_profile(layers, runs, sample_every=2, timed_runs=2))
    assert labels(page) == ["sampled", "device-timed", "truncated"]
    assert text(page, "#operators .note").startswith(
        "Timed on the device, over a sample of 2 of 3 runs."
    )
    for caveat in ("Sampled:", "Truncated:", "laid end to end", "timed on the device"):
        assert caveat in text(page, "#timeline")
    page.locator(".track canvas").first.press("ArrowRight")
    assert text(page, "#timeline > .readout") == (
        "embed (Gather): 2.00 ms, timed on the device. In run 2: 1.00 ms"
    )
    page.get_by_label("Find").fill("1")
    assert "Operators were not timed in this run: they were in one run of 2." in text(page, "main")


def test_launches_and_replays_say_so_also_in_an_opened_file(report):
    profile = profile_of([timed_run()] * 4)
    runs = replace(data_of(profile).run_table, launch_only=frozen([1] * 4))
    profile = changed(profile, run_table=runs, launch_only_runs=4, replayed_runs=3, timed_runs=1)
    page = report(profile)
    for _ in range(2):
        assert page.locator("header .badge").all_text_contents() == ["launch only", "replayed"]
        assert "4 of 4 runs left the outputs on the device" in text(page, "#summary")
        assert "3 of 4 runs replayed a captured graph" in text(page, "#summary")
        assert "launch only" in text(page, ".track h3")
        assert open_file(page, "saved.json", profile.to_json().encode()) == ""


def test_a_run_that_never_ended_has_no_duration(report):
    lost = RunRow(MS, [(0, 0, MS)], id=0, error="its process died")
    page = report(incident(slow=[lost]))
    assert rows(page, "Slow runs", "Took", "Cause") == [("at least 1.00 ms", "failed")]
    assert text(page, ".track strong") == "A run that never ended"


def test_empty_sections_say_why(report):
    assert absences(report(make_profile(capture="off"))) == [
        "No runs were recorded.",
        "No runs were recorded.",
        "No run is kept, so there is none to draw.",
        "Recording was off, so nothing was timed.",
    ]
    whole_runs = make_profile(runs=[RunRow()] * 3, capture="runs")
    assert absences(report(whole_runs, whole_runs)) == [
        "One of the profiles has no operators, so only whole runs are compared.",
        "No history was kept.",
        "No run was kept as slow or as a failure.",
        "Only whole runs are timed at this capture level.",
    ]


def test_a_model_that_is_called_after_its_file_is_in_the_title_once(report):
    page = report(make_profile(model=opscope.ModelInfo("first.json", "1-a")))
    assert page.title() == "first.json · opscope"


def test_imported_profiles_show_only_what_they_say(report):
    page = report(totals_only_profile())
    assert labels(page) == ["imported", "device-timed"]
    assert absences(page) == [
        "The imported file times operators only, and not whole runs.",
        "The imported file does not list single runs.",
        "The imported file has totals only, and no single run to draw.",
    ]
    assert "Failed" not in facts(page, "#summary")
    assert "Conv_0 + Relu_1 takes 3.00 us a run" in page.inner_text("#summary")
    assert rows(page, "Operators", "Operator", "p50", "Per run", "Share") == [
        ("Conv_0 + Relu_1", "3.00 us", "3.00 us", "75.00%"),
        ("Gemm_2", "999 ns", "1.00 us", "25.00%"),
        ("All operators", "", "4.00 us", "100.00%"),
    ]
    page = report(ticks_profile())
    assert labels(page) == ["imported", "in ticks"]
    assert rows(page, "Operators", "Per run") == ["6,000 ticks", "11 ticks", "6,011 ticks"]
    assert text(page, "#timeline .range") == "9,012 ticks from the start"


@pytest.mark.parametrize(
    "name",
    [
        "benchmark_model_mobilenet_v1.txt",
        "ort_1_31_fused_gemm.json",
        "tflm_log_and_ticks_per_tag.txt",
        "trtexec_resnet_3090_fp32.times.json",
        "trtexec_resnet_a100_int8.profile.json",
    ],
)
def test_other_tools_profiles_have_no_holes(report, name):
    profile = opscope.load(shared_data(f"profiles/{name}"))
    page = report(profile)
    assert labels(page)[0] == "imported"
    assert not re.findall(r"null|undefined|NaN|Infinity|1970", text(page, "main"))
    if profile.operators:
        assert rows(page, "Operators", "Share")[-1] == "100.00%"


def test_what_a_page_leaves_out_is_said(tab, tmp_path):
    path = tmp_path / "report.html"
    path.write_text(
        render([Shown(data_of(incident()))], limits=Limits(99, 27, 1)), encoding="utf-8"
    )
    tab.goto(path.as_uri())
    assert "This page lacks the ring's 15 oldest runs" in text(tab, "#summary")
    assert text(tab, ".strip .readout").startswith("7 runs.")
    assert facts(tab, "#summary")["Runs"] == "20"
    tab.get_by_role("button", name="small stall").click()
    assert text(tab, ".explanation .note code") == "profile.explain(3)"


def test_a_notebook_is_left_undisturbed(tab, tmp_path):
    outputs = [
        each._repr_html_() for each in (incident(model=ModelInfo(AWKWARD, "1")), kept_profile())
    ]
    notebook = tmp_path / "notebook.html"
    notebook.write_text(
        f'<!doctype html><meta charset="utf-8"><title>Notebook</title>{"".join(outputs)}<h1>Mine',
        encoding="utf-8",
    )
    tab.goto(notebook.as_uri())
    first, second = (tab.frame_locator("iframe").nth(at) for at in range(2))
    first.get_by_role("button", name="Operators").click()
    assert first.locator("html").evaluate("(html) => html.scrollTop") > 1000
    first.get_by_label("Search").fill("gather")
    assert rows(first, "Operators", "Operator")[0] == NAMES[0]
    assert (text(first, "h1"), text(second, "h1")) == (printable(AWKWARD), "model.onnx")
    assert tab.evaluate(
        """() => [document.title, scrollY, getComputedStyle(document.querySelector("h1")).fontSize,
            [...document.body.children].map((node) => node.localName)]"""
    ) == ["Notebook", 0, "32px", ["iframe", "iframe", "h1"]]
