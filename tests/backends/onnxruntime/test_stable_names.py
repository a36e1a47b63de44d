"""Operators that the runtime numbers afresh in each session."""

import dataclasses
import re

import numpy as np
import pytest

import opscope
from opscope._api.profile import Profile, data_of
from opscope._profile.operator import link_operators, rows_of
from tests.backends.onnxruntime.stock import models
from tests.support import fetched_model

FEED = {"x": np.zeros((1, 3, 48, 192), np.float32)}


def recorded(runs=1, **recording):
    session = opscope.onnxruntime.InferenceSession(
        fetched_model("ocr_turn.onnx"), recording=opscope.Recording(**recording)
    )
    for _ in range(runs):
        session.run(None, FEED)
    profile = session.profile()
    if sum(op.op_type == "ReorderOutput" for op in profile.operators) < 2:
        pytest.skip("the runtime does not reorder channels on this machine")
    return profile


def with_counters(profile, shift):
    """As opscope 0.2.0 named them, in a session in which they came in another order."""
    rows = rows_of(profile.operators)
    reorders = [at for at, row in enumerate(rows) if row.op_type == "ReorderOutput"]
    for number, at in enumerate(reorders[shift:] + reorders[:shift]):
        name = "ReorderOutput" + f"_token_{number}" * bool(number)
        rows[at] = dataclasses.replace(rows[at], name=name)
    return Profile(
        dataclasses.replace(data_of(profile), operators=link_operators(rows), origins=())
    )


def test_a_name_means_the_same_node_in_every_session(folder):
    profiles = [recorded(directory=folder) for _ in range(6)]
    meanings = [
        {op.name: (op.op_type, op.inputs[0].shape) for op in each.operators} for each in profiles
    ]
    assert all(each == meanings[0] for each in meanings)
    assert not any(re.search(r"_token_\d", name) for name in meanings[0])
    assert len(list(folder.iterdir())) == 1
    assert {op.time.count for op in opscope.load(folder).operators} == {6}


def test_older_files_merge_with_new_ones_and_keep_their_own_rows():
    new = recorded()
    merged = opscope.merge([with_counters(new, 0), new])
    counts = {op.name: op.time.count for op in merged.operators if op.op_type == "ReorderOutput"}
    assert set(counts.values()) == {1} and {"ReorderOutput", "ReorderOutput_token_1"} < set(counts)
    assert {op.time.count for op in merged.operators if op.op_type == "Conv"} == {2}


def test_diff_does_not_trust_the_counters_of_older_files():
    profile = recorded(20)
    rows = opscope.diff(with_counters(profile, 0), with_counters(profile, 3)).rows
    assert all(row.before_ns == row.after_ns for row in rows)


def test_a_rebuilt_graph_with_many_more_nodes_is_still_timed(folder):
    """As when `set_providers` turns one compiled subgraph into all of its nodes."""
    feed, recording = {"x": np.ones(4, np.float32)}, opscope.Recording(directory=folder)
    for _ in range(2):
        session = opscope.onnxruntime.InferenceSession(models.long_chain(1), recording=recording)
        session.run(None, feed)
        session._model_bytes = models.long_chain(200)
        session.set_providers(["CPUExecutionProvider"])
        session.run(None, feed)
        profile = session.profile()
        assert (profile.capture, [run.id for run in profile.runs]) == ("native", [1, 2])
        assert [len(run.events) for run in profile.runs] == [1, 200]
        assert [run.id for run in session.profile(since=1).runs] == [2]
        del session
    assert len(list(folder.iterdir())) == 2
    assert sum(each.latency.count for each in opscope.load_all(folder)) == 4
