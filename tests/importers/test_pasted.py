"""Every tool's profile reads the same after a logger, a console or a web page has changed it."""

import json

import pytest

from tests.importers import test_benchmark_model, test_trtexec
from tests.importers.checks import load_text, refusal, totals
from tests.importers.test_onnxruntime import event
from tests.importers.test_trtexec_log import dumped

EVENTS = [
    each
    for start in (1000, 2000, 3000)
    for each in (event("mix", start + 10, 500, op_name="Conv"), event("model_run", start, 600))
]
ONE_A_LINE = "[\n" + ",\n".join(map(json.dumps, EVENTS)) + "\n]"
PROFILES = {
    "onnxruntime": ONE_A_LINE,
    "onnxruntime, indented": json.dumps(EVENTS, indent=2),
    "onnxruntime, minified": json.dumps(EVENTS, separators=",:"),
    "trtexec's profile": test_trtexec.exported([*test_trtexec.LAYERS, ('a"b', 1)]),
    "trtexec's table": dumped(),
    "trtexec's old table": dumped(name_first=True),
    "benchmark_model": "\n".join(test_benchmark_model.output()),
    "benchmark_model's CSV": "\n".join(test_benchmark_model.output("csv")),
    "micro": "CONV_2D took 400 ticks (0 ms).\nmy_op took 20 ticks (0 ms).",
    "micro's CSV": '"Event","Tag","Ticks"\n0,CONV_2D,400\n1,my op,20',
}
PREFIXES = {
    "none": lambda at: "",
    "Markdown": lambda at: "> ",
    "comment": lambda at: "# ",
    "Markdown, twice": lambda at: ">> ",
    "logcat": lambda at: f"03-04 10:11:12.{at:03} {9 * at + 980:5}  1234 I bench   : ",
    "Xcode": lambda at: f"2031-03-04 10:11:{at % 60:02}.{at:06}+0100 My App[812:{at}f3a] ",
    "kernel": lambda at: f"[{at * 3.7:9.6f}] ",
    "Compose": lambda at: f"worker-1  | 2031-03-04T10:11:12.{at:09}Z ",
    "epoch": lambda at: f"{1_930_000_000 + at / 7:.3f} ",
}


def figures(profile):
    types = [op.op_type for op in profile.operators]
    return totals(profile), types, profile.latency.count, profile.latency.total_ns


@pytest.mark.parametrize("prefix", PREFIXES)
@pytest.mark.parametrize("tool", PROFILES)
def test_a_table_is_found_among_other_lines_behind_any_prefix(tmp_path, tool, prefix):
    lines = ['page ready {"a": 1}', *PROFILES[tool].splitlines(), "finished [ok]"]
    pasted = "".join(f"{PREFIXES[prefix](at)}{line}\r\n" for at, line in enumerate(lines))
    found = load_text(tmp_path, f"Here is my log:\n\n{pasted}\nThanks!")
    assert figures(found) == figures(load_text(tmp_path, PROFILES[tool]))


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-8"])
@pytest.mark.parametrize("tool", PROFILES)
def test_a_file_with_a_byte_order_mark_reads_like_any_other(tmp_path, tool, encoding):
    text = PROFILES[tool].replace("conv", "卷积")
    saved = ("\ufeff" + text.replace("\n", "\r\n")).encode(encoding)
    assert figures(load_text(tmp_path, saved)) == figures(load_text(tmp_path, text))


@pytest.mark.parametrize(
    "text",
    [
        ONE_A_LINE.strip("[]\n") + ",\n",
        ONE_A_LINE[1:],
        f"page ready\n{ONE_A_LINE}\nfinished",
        f"{ONE_A_LINE}\nfinished",
        ONE_A_LINE.replace("\n", "\n" + " " * 20_000).removesuffix("]") + "\n]\n[12:00] finished",
        ONE_A_LINE.replace(",\n", ",\nWarning: something\n"),
        "start\n" + ONE_A_LINE.replace(",\n", ',\nGET /x {"name": "other"}\n'),
    ],
    ids=[
        "excerpt",
        "no opening bracket",
        "console",
        "line after",
        "long",
        "warnings",
        "lines between",
    ],
)
def test_events_are_found_without_their_list(tmp_path, text):
    profile = load_text(tmp_path, text)
    assert totals(profile) == {"mix": (3, 1_500_000)}
    assert [run.duration_ns for run in profile.runs] == [600_000] * 3


def test_an_excerpt_of_trtexecs_profile_needs_its_count(tmp_path):
    _, count, *layers = test_trtexec.exported().splitlines()
    assert len(load_text(tmp_path, "\n".join([count, *layers])).operators) == 3
    assert 'it must have one "count"' in refusal(tmp_path, "\n".join(layers))


def test_a_line_that_a_logger_cut_is_not_passed_over(tmp_path):
    lines = ONE_A_LINE.splitlines()
    lines[3] = lines[3][:70]
    assert "is damaged: in event 3" in refusal(tmp_path, "\n".join(["start", *lines]))


def test_a_saved_profile_in_utf_16_is_read(tmp_path):
    profile = load_text(tmp_path, ONE_A_LINE)
    assert figures(load_text(tmp_path, profile.to_json().encode("utf-16"))) == figures(profile)


@pytest.mark.parametrize("tool", PROFILES)
def test_another_programs_json_in_the_log_changes_nothing(tmp_path, tool):
    other = '{"name": "startup", "latencyMs": 12, "timeMs": 3, "cat": "app"}'
    found = load_text(tmp_path, f"start\n{other}\n{PROFILES[tool]}\n{other}\n")
    assert figures(found) == figures(load_text(tmp_path, PROFILES[tool]))


def test_tags_of_ones_own_keep_what_they_share(tmp_path):
    log = "stage 1: run took 5 ticks (0 ms).\nstage 2: run took 7 ticks (0 ms)."
    assert list(totals(load_text(tmp_path, log))) == ["stage 1: run_0", "stage 2: run_1"]


def test_a_byte_of_another_encoding_in_an_unused_field_does_no_harm(tmp_path):
    text = ONE_A_LINE.replace('"op_name"', '"note": "café", "op_name"')
    assert totals(load_text(tmp_path, text.encode("latin-1"))) == {"mix": (3, 1_500_000)}


def test_utf_16_that_is_cut_inside_a_character_is_refused(tmp_path):
    assert "is damaged" in refusal(tmp_path, ONE_A_LINE.encode("utf-16")[:-1])
