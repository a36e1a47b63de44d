import codecs
import json
import os
from functools import reduce
from operator import getitem

import pytest

from opscope import OpscopeError, load
from opscope._api.profile import data_of
from opscope._profile.model_info import ModelInfo
from opscope._profile.tensor_spec import TensorSpec
from opscope._storage import document
from tests.profiles import RunRow, contents, kept_profile, loop_profile, make_profile, operator

SAVED = kept_profile().to_json().encode()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.json"


def refusal(path):
    with pytest.raises(OpscopeError) as caught:
        load(path)
    assert str(path) in str(caught.value)
    return str(caught.value)


def write_changed(path, keys, value):
    saved = json.loads(SAVED)
    reduce(getitem, keys[:-1], saved)[keys[-1]] = value
    path.write_text(json.dumps(saved))


def every_place(value, keys=()):
    """The keys that lead to each value in a document, with that value."""
    yield keys, value
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from every_place(child, (*keys, key))


def test_a_file_saved_again_by_an_editor_reads_the_same(path):
    text = json.dumps(json.loads(SAVED), indent="\t", sort_keys=True)
    path.write_bytes(codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode())
    assert contents(load(path)) == contents(kept_profile())


def test_a_newer_minor_with_unknown_keys_everywhere_is_read(path):
    saved = json.loads(SAVED)
    saved["version"]["minor"] = 7
    for _, value in list(every_place(saved)):
        if isinstance(value, dict):
            value["new"] = {"nested": [1, None, "text"]}
    path.write_text(json.dumps(saved))
    assert contents(load(path)) == contents(kept_profile())


def test_a_newer_major_is_refused_whatever_it_holds(path):
    path.write_text('{"runs": 5, "format": "opscope-profile", "version": {"major": 2, "minor": 1}}')
    assert "version 2.1, newer than the 1.x that this opscope reads; upgrade" in refusal(path)


def test_a_file_cut_anywhere_is_called_cut_off(path):
    content = loop_profile(model=ModelInfo("卷积\0", "1")).to_json().encode().rstrip()
    path.write_bytes(content)
    for length in reversed(range(1, len(content))):
        os.truncate(path, length)
        assert "is cut off" in refusal(path), content[:length]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (codecs.BOM_UTF8 + b" \r\n", "is empty"),
        (b'{"name": "a package"}', "seems to be JSON of another kind"),
        (b'{"format": "other", "version": {"major": 1, "minor": 0}}', "its format is 'other'"),
        (b'{"format": "\xff"}', "is not UTF-8 JSON"),
        (b'{"a": ' + b"[" * 10**6 + b"]" * 10**6 + b"}", "is nested too deeply"),
    ],
    ids=range(6),
)
def test_other_files_are_refused(path, content, cause):
    path.write_bytes(content)
    assert cause in refusal(path)


def test_paths_that_are_not_files_are_refused(tmp_path):
    assert "No such file" in refusal(tmp_path / "missing.json")
    assert "holds no recording" in refusal(tmp_path)
    assert "null" in refusal(tmp_path / "a\0b")


def test_a_huge_file_is_refused(path):
    path.write_bytes(b'{"format"')
    os.truncate(path, document.MAX_FILE_BYTES + 1)
    assert "larger than 512 MiB" in refusal(path)


def test_a_pipe_is_read_up_to_the_limit(monkeypatch):
    def load_from_pipe():
        reader, writer = os.pipe()
        os.write(writer, SAVED)
        os.close(writer)
        try:
            return load(f"/dev/fd/{reader}")
        finally:
            os.close(reader)

    assert load_from_pipe().latency.count == 2
    monkeypatch.setattr(document, "MAX_FILE_BYTES", 100)
    with pytest.raises(OpscopeError, match="larger than"):
        load_from_pipe()


@pytest.mark.parametrize(
    ("keys", "value", "cause"),
    [
        (("version", "major"), 0, "no format version 0.1"),
        (("load_ns",), 2**63, "$.load_ns"),
        (("latency", "buckets"), [286, 1280], "$.latency.buckets[1]"),
        (("latency", "buckets"), [302, 286], "latency.buckets do not ascend"),
        (("latency", "bucket_counts"), [1], "not one count for each bucket"),
        (("latency", "bucket_counts"), [2**62, 2**62], "add up past 64 bits"),
        (("latency", "min_ns"), 12001, "latency.min_ns is above"),
        (("operators", 1, "parent"), 1, "operators[1].parent is not an earlier operator"),
        (("history", 1, "minute"), 0, "history's minutes do not ascend"),
        (("history", 1, "minute"), 2**40, "$.history[1].minute"),
        (("history", 1, "operator_ns"), [1], "history[1] has not one value for each operator"),
        (("history", 0, "operator_calls"), [], "history[0] has not one value for each operator"),
        (("history", 0, "latency", "min_ns"), 8001, "history[0].latency.min_ns is above"),
        (("slow_runs", "novelty"), 3, "$.slow_runs.novelty"),
        (("slow_runs", "usual_ns"), [], "slow_runs.usual_ns has 0 values for 1 runs"),
        (("usual_runs", "events", "operator", 0), 3, "usual_runs.events.operator has a position"),
        (("runs", "pid"), [1], "runs.pid has 1 values for 2 runs"),
        (("runs", "tag", "positions"), 1, "runs.tag has a position past its values"),
        (("runs", "id_delta"), [2**62, 2**62], "runs.id_delta adds up past 64 bits"),
        (("runs", "origin_s"), 10**12, "runs.started_at_delta_ns adds up past 64 bits"),
        (("runs", "event_count"), 2**62, f"has 8 values for {2**63} events"),
        (("runs", "events", "gap_ns"), [], "runs.events.gap_ns has 0 values for 8 events"),
        (("runs", "events", "operator", 0), 3, "position past the operators"),
        (("runs", "events", "gap_ns", 0), -1, "before its run"),
        (("runs", "events", "gap_ns", 7), 2**63 - 1, "past 64 bits"),
    ],
)
def test_an_inconsistent_file_is_refused(path, keys, value, cause):
    write_changed(path, keys, value)
    assert "is damaged" in refusal(path)
    assert cause in refusal(path)


def test_operators_may_nest_only_so_deep(path):
    rows = [operator(f"n{at}", parent=at - 1 if at else None) for at in range(102)]
    make_profile(rows[:101]).save(path)
    assert len(set(load(path).operators)) == 101
    make_profile(rows).save(path)
    assert "operators[101] is nested more than 100 deep" in refusal(path)


def test_a_histogram_may_be_ahead_of_its_count(path):
    write_changed(path, ("latency", "bucket_counts"), [1, 3])
    latency = load(path).latency
    assert (latency.count, latency.percentile(100)) == (2, 12000)


@pytest.mark.parametrize("value", [None, 0, -1, 2**63 - 1, 10**400, 1e308, "x", []], ids=range(8))
def test_a_file_changed_anywhere_is_refused_or_wholly_usable(path, value):
    for keys, _ in list(every_place(json.loads(SAVED)))[1:]:
        write_changed(path, keys, value)
        try:
            profile = load(path)
        except OpscopeError:
            continue
        assert max(map(len, profile.summary().splitlines())) <= 100, keys
        assert sum(len(list(run.events)) for run in profile.runs) == 8, keys
        assert len(list(profile.history)) == len(data_of(profile).minutes), keys
        assert all(str(profile.explain(run)) for run in (*profile.runs, *profile.slow_runs)), keys
        assert profile.to_json()


@pytest.mark.parametrize(
    ("keys", "value", "cause"),
    [
        (("operators", 1, "name"), "project", "operators share a name"),
        (("operators", 2, "time", "total_ns"), 2**63 - 1, "times add up past 64 bits"),
        (("runs", "events", "duration_ns"), [2**60] * 8, "duration_ns adds up past 64 bits"),
    ],
)
def test_values_that_are_unsound_only_together_are_refused(path, keys, value, cause):
    write_changed(path, keys, value)
    assert cause in refusal(path)


def holding(size, what):
    """A profile with one value of this size."""
    if what in ("tag", "host", "error"):
        return make_profile(runs=[RunRow(**{what: "卷" * size})])
    if what == "input_shapes":
        return make_profile(slow=[RunRow(input_shapes={"x": (), "y": (1,) * (size - 2)})])
    value = (TensorSpec("x", "sequence", (1,) * size),) if what == "inputs" else "卷" * size
    return make_profile([operator(**{"name": "add", what: value})])


@pytest.mark.parametrize(
    ("what", "limit", "cause"),
    [
        ("tag", 1000, "length <= 1000 - at `$.runs.tag.values[0]`"),
        ("host", 1000, "length <= 1000 - at `$.runs.host.values[0]`"),
        ("error", 100_000, "length <= 100000 - at `$.runs.error.values[0]`"),
        ("name", 100_000, "卷' has a name of over 100,000 characters"),
        ("op_type", 100_000, "'add' has a type of over 100,000 characters"),
        ("placement", 100_000, "'add' has a placement of over 100,000 characters"),
        ("inputs", 2048, "'add' has an input of over 2,048 dimensions"),
        ("input_shapes", 2048, "slow_runs.input_shapes has a value of over 2,048 inputs and"),
    ],
)
def test_what_runs_and_events_share_may_be_only_so_large(path, what, limit, cause):
    holding(limit, what).save(path)
    assert contents(load(path)) == contents(holding(limit, what))
    holding(limit + 1, what).save(path)
    assert cause in refusal(path)
    assert len(refusal(path)) < 200 + len(str(path))
