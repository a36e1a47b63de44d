import json

import numpy as np
import pytest
from markdown_it import MarkdownIt
from rich.cells import cell_len

import opscope
from opscope._cli.main import main
from tests.diffs import assert_adds_up, served, sized, timed
from tests.models import onnx_models, tflite_models
from tests.models.stalling import padding, padding_inputs
from tests.profiles import ENVIRONMENT
from tests.support import ROOT, shared_data

BEFORE = timed(("stem", "Conv", 600), ("act", "Relu", 100), ("head", "Gemm", 290))
AFTER = timed(("stem", "Conv", 900), ("scale", "Mul", 40), ("head_quant", "QGemm", 150))


@pytest.fixture
def diff(tmp_path, capsys):
    def diff(before, after, *options, status=0):
        paths = []
        for name, each in (("before.json", before), ("after.json", after)):
            if isinstance(each, opscope.Profile):
                each.save(tmp_path / name)
            paths.append(str(tmp_path / name if isinstance(each, opscope.Profile) else each))
        assert main(["diff", *paths, *map(str, options)]) == status
        out, diff.errors = capsys.readouterr()
        return diff.errors if status == 2 else out

    return diff


def test_the_text(diff):
    assert diff(BEFORE, AFTER) == f"{opscope.diff(BEFORE, AFTER)}\n"
    assert diff(BEFORE, AFTER, "--fail-above", "8%", status=1).splitlines() == [
        "Before   model.onnx (onnxruntime 1.20.0, 4 threads, 20 runs)",
        "After    model.onnx (onnxruntime 1.20.0, 4 threads, 20 runs)",
        "Latency  p50 1.00 ms -> 1.10 ms, p90 1.00 ms -> 1.10 ms, p99 1.00 ms -> 1.10 ms",
        "",
        "Slower. A typical run went from 1.00 ms to 1.10 ms (+10.0%). Noise is 5%.",
        "",
        "By family",
        "---------",
        "family               operators   before    after    change         %",
        "convolution                  1   600 us   900 us   +300 us    +50.0%",
        "matrix multiply              1   290 us   150 us   -140 us    -48.3%",
        "activation              1 -> 0   100 us        -   -100 us      went",
        "elementwise             0 -> 1        -  40.0 us  +40.0 us  appeared",
        "(outside operators)             10.0 us  10.0 us      0 ns     +0.0%  noise",
        "(total)                      3  1.00 ms  1.10 ms   +100 us    +10.0%",
        "",
        "By operator",
        "-----------",
        "operator          family            before    after    change         %",
        "stem              convolution       600 us   900 us   +300 us    +50.0%",
        "head_quant        matrix multiply   290 us   150 us   -140 us    -48.3%",
        "  was head",
        "act               activation        100 us        -   -100 us      went",
        "scale             elementwise            -  40.0 us  +40.0 us  appeared",
        "(1 within noise)                   10.0 us  10.0 us      0 ns     +0.0%",
        "(total)                            1.00 ms  1.10 ms   +100 us    +10.0%",
        "",
        "Matched   1 by name, 1 through their sources",
        "Appeared  1 operator, +40.0 us: scale",
        "Went      1 operator, -100 us: act",
        "",
        "FAILED: +10.0% is above the limit of 8%.",
    ]


def test_lines_that_are_left_out_are_summed(diff):
    lines = [" ".join(line.split()) for line in diff(BEFORE, AFTER, "--top", "1").splitlines()]
    assert "(1 more, faster) matrix multiply 290 us 150 us -140 us -48.3%" in lines
    assert "(1 more that went) activation 100 us - -100 us went" in lines
    assert "within noise" not in diff(BEFORE, AFTER, "--all")


def test_only_strict_fails_an_inconclusive_verdict(diff):
    passed = diff(BEFORE, AFTER, "--fail-above", "20%", "--strict")
    assert passed.endswith("Passed: +10.0% is within the limit of 20%.\n")
    diff(BEFORE, AFTER, "--fail-above", "8%", "--strict", status=1)
    text = diff(BEFORE, BEFORE, "--fail-above", "1%")
    assert "INCONCLUSIVE: +0.0% is within the limit of 1%, but noise could hide" in text
    assert diff(BEFORE, BEFORE, "--fail-above", "1%", "--strict", status=3) == text
    assert diff(BEFORE, BEFORE, "--fail-above=1%", "--format=markdown").startswith("**INCONCL")
    read = json.loads(diff(BEFORE, BEFORE, "--fail-above=1%", "--format=json"))
    assert (read["verdict"], read["regressed"], read["cpu"]) == ("inconclusive", False, None)
    assert "--strict needs a limit" in diff(BEFORE, BEFORE, "--strict", status=2)


def test_every_format_shows_the_classes(diff):
    before = served([*sized(1, 1000, 90), *sized(64, 5000, 10), *sized(4, 1000, 5)])
    after = served([*sized(1, 1000, 90), *sized(64, 9000, 10)])
    section = diff(before, after).partition("By size\n")[2].partition("\n\n")[0]
    assert [" ".join(line.split()) for line in section.splitlines()[1:]] == [
        "class runs before after change %",
        "x[1]≤64 10 5.00 ms 9.00 ms +4.00 ms +80.0%",
        "x[1]=1 90 1.00 ms 1.00 ms 0 ns +0.0% noise",
        "x[1]≤4 5 -> 0 - - - - only before",
    ]
    markdown = diff(before, after, "--format", "markdown")
    assert "| `x[1]≤64` | 10 | 5.00 ms | 9.00 ms | +4.00 ms | +80.0% |  |" in markdown
    classes = json.loads(diff(before, after, "--format", "json"))["classes"]
    assert [
        (each["label"], each["before"], each["after"], each["weight"], each["run"] is None)
        for each in classes
    ] == [
        ("x[1]≤64", 10, 10, 0.1, False),
        ("x[1]=1", 90, 90, 0.9, False),
        ("x[1]≤4", 5, 0, 0, True),
    ]
    assert classes[0]["run"]["change_ns"] == 4_000_000


def test_two_versions_in_one_folder(diff, folder):
    x = np.ones(4, np.float32)
    old, new = (
        record(onnx_models.long_chain(length), x, name="chain", directory=folder).model.fingerprint
        for length in (2, 3)
    )
    record(onnx_models.long_chain(4), x, name="other", directory=folder)
    assert "choose with --before-model and a fingerprint" in diff(folder, folder, status=2)

    def sides(*options):
        read = json.loads(diff(folder, folder, "--format=json", *options))
        return read["before"]["fingerprint"], read["after"]["fingerprint"], read["after"]["model"]

    assert sides("--before-model", old, "--after-model", new) == (old, new, "chain")
    assert sides("--model", new, "--after-model", "other")[::2] == (new, "other")
    assert "has no model 'v3'" in diff(folder, folder, "--after-model", "v3", status=2)


def test_json_has_every_row_and_the_verdict(diff):
    read = json.loads(diff(BEFORE, AFTER, "--format", "json", "--fail-above=8%", status=1))
    assert (read["limit"], read["regressed"], read["run"]["change_ns"]) == (0.08, True, 100_000)
    assert [(row["before"], row["after"], row["change_ns"]) for row in read["rows"]] == [
        (["stem"], ["stem"], 300_000),
        (["head"], ["head_quant"], -140_000),
        (["act"], [], -100_000),
        ([], ["scale"], 40_000),
        ([], [], 0),
    ]


@pytest.mark.parametrize("limit", ["10", "0.1", "-5%", "%"])
def test_a_limit_needs_its_percent_sign(diff, limit):
    assert "a percentage such as 10%" in diff(BEFORE, AFTER, f"--fail-above={limit}", status=2)


@pytest.mark.parametrize(
    "name",
    [
        "<img src=x onerror=alert(1)>",
        "a|b\\|<b>c\\\\|d",
        "`` ` [link](http://localhost) *x* @someone",
        "line\n\n# heading\r\x1b[2J\x9b\u202e",
        "[bold]卷" * 60,
    ],
)
def test_names_stay_text(diff, name):
    model, environment = opscope.ModelInfo(name, "1-a"), ENVIRONMENT | {"cpu": name}
    parts = [(name, "Conv", 900), (f"{name}2", name, 70), (f"{name}3", name, 70)]
    before = timed(("stem", "Conv", 600), ("x", name, 5), (f"{name}4", "Relu", 80))
    after = timed(*parts, model=model, environment=environment)

    lines = diff(before, after).split("\n")
    assert all(line.isprintable() and cell_len(line) <= 100 for line in lines)

    markdown = diff(before, after, "--format", "markdown")
    assert markdown.replace("\n", "").isprintable()
    tokens = MarkdownIt().enable("table").parse(markdown)
    inline = [child for token in tokens for child in token.children or ()]
    assert {each.type for each in inline} == {"text", "code_inline", "strong_open", "strong_close"}
    assert not any(name[:4] in each.content for each in inline if each.type == "text")
    assert [each.type for each in tokens].count("heading_open") == 2
    assert [each.content for each in inline].count("+300 us") == 2  # No cell has moved out.

    text = diff(before, after, "--format", "json")
    assert text.strip().isprintable()
    assert json.loads(text)["rows"][0]["after"] == [name]


def record(model, inputs, **recording):
    with opscope.Session(model, threads=1, recording=opscope.Recording(**recording)) as session:
        for _ in range(30):
            session.run(inputs)
        return session.profile()


@pytest.mark.parametrize("runtime", ["onnxruntime", "tflite"])
def test_a_planted_slowdown_comes_first_and_fails(diff, runtime):
    before, after = (
        record(padding(runtime), padding_inputs(runtime, width)) for width in (0, 200_000)
    )
    text = diff(before, after, "--fail-above", "10%", status=1)
    assert text.partition("By operator\n")[2].splitlines()[2].startswith("padded ")
    diff(after, before, "--fail-above", "10%")
    assert_adds_up(opscope.diff(before, after))


def test_xnnpacks_fusion_is_compared_with_the_plain_kernels():
    runtime = opscope.tflite.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    image, profiles = np.ones((1, 16, 16, 3), np.float32), []
    for options in ({"op_resolver": runtime}, {}):
        with opscope.Session(tflite_models.convolutions(), options=options) as session:
            session.run(image)
            profiles.append(session.profile())
    found = opscope.diff(*profiles)
    assert_adds_up(found)
    (row,) = (row for row in found.rows if row.name == "convolved")
    assert [each.name for each in row.before] == ["padded", "convolved", "activated"]
    assert (row.match, len(row.after)) == ("sources", 1)


def test_the_models_of_folders_are_paired_by_name(diff, folder):
    old, new = folder / "old", folder / "new"
    x = np.ones(4, np.float32)
    record(onnx_models.long_chain(2), x, name="retired", directory=old)
    for directory, width in ((old, 0), (new, 200_000)):
        record(onnx_models.long_chain(3), x, name="chain", directory=directory)
        inputs = padding_inputs("onnxruntime", width)
        record(padding("onnxruntime"), inputs, name="pad", directory=directory)

    lines = diff(old, new, "--fail-above", "10%", "--format", "json", status=1).splitlines()
    read = {each["after"]["model"]: each for each in map(json.loads, lines)}
    assert sorted(read) == ["chain", "pad"]
    assert (read["pad"]["before"]["model"], read["pad"]["regressed"]) == ("pad", True)
    assert "'retired' did not run on both sides" in diff.errors
    assert diff(old, new, "--model", "chain").count("By operator") == 1
    assert "no model ran under one name" in diff(old, BEFORE, status=2)
    record(onnx_models.long_chain(4), x, name="chain", directory=new)
    assert "2 models called 'chain'" in diff(old, new, status=2)


@pytest.mark.parametrize("is_described", [False, True])
def test_trtexecs_fp32_against_its_int8(diff, is_described):
    fp32, int8, layers = (
        shared_data(f"profiles/trtexec_resnet_a100_{name}.json")
        for name in ("fp32.profile", "int8.profile", "int8.layerinfo")
    )
    options = ["--layer-info", layers] if is_described else []
    read = json.loads(diff(fp32, int8, "--format", "json", *options))
    assert (read["run"]["before_ns"], read["run"]["after_ns"]) == (2_123_776, 1_095_680)
    assert [(each["name"], each["before"], each["after"]) for each in read["families"]] == [
        ("convolution", 20, 20),
        ("quantisation", 0, 10),
        ("pooling", 2, 2),
        ("layout", 9, 4),
        ("matrix multiply", 1, 1),
    ]
    first = read["rows"][0]
    assert first["before"] == ["Conv_0 + Relu_1"]
    assert first["after"] == ["conv1.weight + QuantizeLinear_7 + Conv_9"]


def test_the_example_in_the_docs(tmp_path, monkeypatch):
    code = (ROOT / "docs" / "diff.md").read_text().partition("```python")[2].partition("```")[0]
    monkeypatch.chdir(tmp_path)
    BEFORE.save("before.json")
    timed(("stem", "Conv", 900), ("act", "Relu", 100), ("head", "Gemm", 290)).save("after.json")
    with pytest.raises(AssertionError, match="stem changed by 300,000 ns"):
        exec(code, {})


def test_every_sample_equals_itself(diff):
    for path in shared_data("profiles").iterdir():
        if "layerinfo" not in path.name:
            assert "No change beyond noise" in diff(path, path, "--fail-above", "0%")
            assert_adds_up(opscope.diff(opscope.load(path), opscope.load(path)))
