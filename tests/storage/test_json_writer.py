import json
import math

import msgspec
import numpy as np
import pytest
from jsonschema import Draft202012Validator, ValidationError

from opscope import OpscopeError, load
from opscope._api.profile import Profile, data_of
from opscope._profile.model_info import ModelInfo
from opscope._profile.tensor_spec import TensorSpec
from opscope._storage import document, json_reader, json_writer
from tests.profiles import RunRow, contents, kept_profile, loop_profile, make_profile, operator
from tests.schema import SCHEMA, check_file


@pytest.fixture
def reload(tmp_path):
    def reload(profile):
        path = tmp_path / "profile.json"
        profile.save(path)
        check_file(path)
        assert path.read_text("utf-8") == profile.to_json()
        return load(path)

    return reload


def varied_profile():
    inputs = (
        TensorSpec("image", np.dtype("int8"), (None, 3), (0.1 + 0.2, -128)),
        TensorSpec("words", np.dtype(object), ()),
        TensorSpec("list", "seq(tensor(float))", None),
    )
    operators = [
        operator("partition", "Delegate", [5, 2**50], index=None, sources=("a", "b")),
        operator("conv", "Conv", [1, 70], parent=0, inputs=inputs, timed_on="device"),
    ]
    runs = [
        RunRow(900, [(0, 7, 800), (1, None, 30), (1, 50, 20)], id=9, tag="a", sampled=True),
        RunRow(10, [], id=4, started_at_ns=-5, error="failed", idle_ns=0, input_shapes={}),
        RunRow(20, [(1, None, 3)], id=2**60, tag="", host="other", pid=1, thread=2, cpu_ns=17),
        RunRow(30, [(0, 0, 2**50)], concurrency=3, truncated=True, input_shapes={"y": ()}),
    ]
    environment = {"cpus_allowed": 1.5, "threads": None, "python": "3.12", "cores": 4}
    return make_profile(
        operators, runs, environment=environment, overwritten_runs=6, sample_every=3, timed_runs=2
    )


def profile_holding(text):
    spec = TensorSpec(text, text, (1,))
    return make_profile(
        [operator(text, text, placement=text, sources=(text,), inputs=(spec,))],
        [RunRow(tag=text, error=text, host=text, input_shapes={text: (1,)})],
        model=ModelInfo(text, text),
        backend=text,
        capture=text,
        capture_reason=text,
        environment={text: text},
    )


@pytest.mark.parametrize("build", [make_profile, kept_profile, varied_profile])
def test_a_round_trip_loses_nothing(reload, build):
    profile = build()
    loaded = reload(profile)
    assert contents(loaded) == contents(profile)
    assert loaded.runs == profile.runs
    assert loaded.slow_runs == profile.slow_runs
    assert loaded.history == profile.history
    assert loaded.summary() == profile.summary()


@pytest.mark.parametrize(
    "text", ["", "\0", '"\\', "a\r\nb", "\x1b[2J\u202e\u2028", "卷积 🙂", "NaN"]
)
def test_any_text_survives(reload, text):
    profile = profile_holding(text)
    assert contents(reload(profile)) == contents(profile)


def test_a_profile_can_be_a_part_of_another_document():
    packed = msgspec.msgpack.encode([json_writer.document_of(data_of(kept_profile()))])
    (saved,) = msgspec.msgpack.decode(packed, type=list[document.Document])
    assert contents(Profile(json_reader.profile_of(saved, "outer"))) == contents(kept_profile())
    saved.latency.bucket_counts.pop()
    with pytest.raises(OpscopeError, match="outer is damaged: total has not one count"):
        json_reader.stats_of(saved.latency, "total", "outer")
    saved.version.major = 2
    with pytest.raises(OpscopeError, match=r"outer has format version 2\.1"):
        json_reader.profile_of(saved, "outer")


def test_lone_surrogates_are_spelled_out(reload):
    assert contents(reload(profile_holding("a\udcff"))) == contents(profile_holding(r"a\udcff"))


@pytest.mark.parametrize("scale", [math.nan, math.inf, -math.inf, 5e-324, 1.0])
def test_any_quantisation_scale_survives(reload, scale):
    spec = TensorSpec("x", np.dtype("int8"), (1,), (scale, 3))
    (loaded,) = reload(make_profile([operator("a", inputs=(spec,))])).operators
    assert repr(loaded.inputs[0].quantization) == repr((scale, 3))


def profile_of_slow_operators(overlapping):
    """100 runs of 2,000 operators that take up to three seconds each."""
    rng = np.random.default_rng(1)
    runs = []
    for _ in range(100):
        durations = rng.integers(10**8, 3 * 10**9, 2000)
        steps = rng.integers(0, 10**6, 2000) + (0 if overlapping else np.roll(durations, 1))
        starts = np.cumsum(steps)
        events = zip(range(2000), starts.tolist(), durations.tolist(), strict=True)
        runs.append(RunRow(int((starts + durations).max()), list(events)))
    return make_profile([operator(f"/encoder/node_{n}", index=n) for n in range(2000)], runs)


def test_the_whole_file_takes_at_most_28_bytes_an_event(reload):
    profile = profile_of_slow_operators(overlapping=False)
    assert len(profile.to_json()) <= 28 * 2000 * 100
    assert contents(reload(profile)) == contents(profile)


def test_runs_take_at_most_28_bytes_an_event_even_if_all_operators_overlap(reload):
    profile = profile_of_slow_operators(overlapping=True)
    _, runs = profile.to_json().split('"runs":')
    assert len(runs) <= 28 * 2000 * 100
    assert contents(reload(profile)) == contents(profile)


def test_what_runs_repeat_is_written_once():
    runs = [
        RunRow(tag=f"tag-{n % 2}", error="it failed", input_shapes={"pixels": (1, 3)})
        for n in range(100)
    ]
    text = make_profile(runs=runs).to_json()
    assert [text.count(each) for each in ("tag-1", "it failed", "pixels", "box", "4242")] == [1] * 5


def test_a_parser_with_only_doubles_keeps_every_figure(tmp_path):
    profile = loop_profile()
    path = tmp_path / "through-javascript.json"
    path.write_text(json.dumps(json.loads(profile.to_json(), parse_int=lambda n: int(float(n)))))
    assert contents(load(path)) == contents(profile)


def test_a_file_that_could_not_be_read_back_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr(document, "MAX_FILE_BYTES", 100)
    with pytest.raises(OpscopeError, match="smaller buffer_events"):
        loop_profile().save(tmp_path / "big.json")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("old", "new"),
    [('"operator":[0,1,', '"operator":[0,-1,'), ('"pid":', '"extra":1,"pid":'), ('"pid"', '"p"')],
)
def test_the_schema_check_notices_a_bad_file(tmp_path, old, new):
    Draft202012Validator.check_schema(SCHEMA)
    path = tmp_path / "bad.json"
    path.write_text(loop_profile().to_json().replace(old, new))
    with pytest.raises(ValidationError):
        check_file(path)
