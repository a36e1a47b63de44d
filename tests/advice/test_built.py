"""Each rule on built profiles, where the times are exact. Each condition has a clean twin."""

import shlex
from dataclasses import replace

import numpy as np
import pytest

from opscope import TensorSpec
from opscope._analysis.advice.rules import RULES
from opscope._api.profile import data_of
from opscope._profile.columns import frozen
from opscope._profile.described_run import CallFigures, DescribedRun
from opscope._profile.model_info import ModelInfo
from opscope._profile.runs import Novelty
from opscope._profile.shape_classes import ClassRow, already_read
from opscope._text.advice import advice_texts
from tests.profiles import ENVIRONMENT, MS, RunRow, changed, make_profile, operator, ticks_profile

MIB = 1 << 20
RUNS = 10
SHAPES = {"x": (1, 4)}


def tensor(name, dtype="float32", shape=(8, 8)):
    return TensorSpec(name, np.dtype(dtype), shape)


def op(name, op_type, ms, **fields):
    return operator(name, op_type, [round(ms * MS)] * RUNS, **fields)


def built(*operators, columns=None, **fields):
    """Ten like runs that are the sum of their operators. `columns` replace those of the ring."""
    operators = operators or [op("add", "Add", 10)]
    events = [(at, None, row.time.min_ns) for at, row in enumerate(operators)]
    runs = [RunRow(sum(ns for _, _, ns in events), events)] * RUNS
    profile = make_profile(operators, runs, **{"dimensions": {"x": ("batch", 4)}} | fields)
    arrays = {name: frozen(values) for name, values in (columns or {}).items()}
    return changed(profile, run_table=replace(data_of(profile).run_table, **arrays))


def described(profile, calls, arena_bytes=None, more_classes=()):
    data = data_of(profile)
    totals = frozen([each.time.total_ns for each in data.operators])
    row = ClassRow(
        "a", data.latency, RUNS, totals, already_read(DescribedRun(SHAPES, calls, (), arena_bytes))
    )
    others = (ClassRow(label, data.latency, RUNS, totals) for label in more_classes)
    return changed(profile, classes=(row, *others))


def threaded(threads, cpus=2, **fields):
    return built(environment=ENVIRONMENT | {"threads": threads, "cpus_allowed": cpus}, **fields)


def throttled(ms=6, threads=2, spinning="on"):
    columns = {"throttled_ns": [ms * MS, -1] * (RUNS // 2)}
    return threaded(threads, options={"spinning": spinning}, columns=columns)


def optimized(level, op_type="Add", **fields):
    rows = op("a", op_type, 4, **fields), op("b", "Add", 6, **fields)
    return built(*rows, options={"optimization": level})


def plain_tflite(state, op_type="CONV_2D"):
    rows = op("a", op_type, 4, placement="CPU"), op("b", "ADD", 6, placement="CPU")
    return built(*rows, backend="tflite", options={"xnnpack": state})


def faulting(faults=1000, novelty=Novelty.NEW_SHAPE, **fields):
    columns = {"page_faults": [faults] * 2 + [-1] * 8, "novelty": [novelty] * 2 + [0] * 8}
    return built(columns=columns, **fields)


def quantized(reads="wide", activations="int8", **fields):
    return built(
        op("q", "QuantizeLinear", 1, outputs=(tensor("narrow", activations),)),
        op("dq", "DequantizeLinear", 1, outputs=(tensor("wide"),)),
        op("conv", "Conv", 3, inputs=(tensor(reads),)),
        op("fused", "QLinearConv", 5),
        **fields,
    )


def tflite_converting(dtype):
    cpu = {"placement": "CPU"}
    return built(
        op("dq", "DEQUANTIZE", 7, inputs=(tensor("w", dtype),), outputs=(tensor("wide"),), **cpu),
        op("conv", "CONV_2D", 3, inputs=(tensor("wide"),), **cpu),
        backend="tflite",
    )


def multiplying(ms=8, op_type="MatMul", weights=("float32", (8, 8)), rest_ms=2, **fields):
    constants = (tensor("w", *weights),) if weights else ()
    return built(
        op("product", op_type, ms, inputs=(tensor("x"),), weights=constants, **fields),
        op("rest", "Add", rest_ms, weights=(tensor("bias"),)),
    )


def accelerating(cpu_ms):
    return built(
        op("conv", "Conv", 6, placement="CUDAExecutionProvider"), op("n", "NonZero", cpu_ms)
    )


def holding(arena_mib, peak_mib=10, **more):
    calls = {"add": CallFigures(None, None, None, peak_mib * MIB)}
    return described(built(), calls, arena_mib * MIB, **more)


def working(flops, peers_dtype="float32", samples_ns=(4 * MS,) * RUNS, **fields):
    """An LSTM beside three peers that each do 100 GFLOP/s."""
    peers = [op(f"peer{n}", "LSTM", 2, inputs=(tensor("x", peers_dtype),)) for n in range(3)]
    calls = {row.name: CallFigures(2 * 10**8, 1, 1, 1) for row in peers}
    profile = built(operator("odd", "LSTM", samples_ns, inputs=(tensor("x"),)), *peers, **fields)
    return described(profile, calls | {"odd": CallFigures(flops, 1, 1, 1)})


# The profile, then its only advice: the rule, the share, the operators and some of the words.
PLANTED = [
    (threaded(8), "too_many_threads", 1, [], "allowed 2 CPUs"),
    (threaded(2, 0.5), "too_many_threads", 1, [], "--threads 2,1 --shape 1,4"),
    (threaded(8, columns={"waiting_ns": [7 * MS] * RUNS}), "too_many_threads", 1, [], "least 70%"),
    (throttled(), "spinning_under_quota", 0.3, [], "throttled 5 of the latest 10 runs"),
    (optimized("off"), "optimization_off", 1, [], "the 10.0 ms that these shapes took"),
    (optimized("basic"), "optimization_off", 1, [], 'only at the level "basic"'),
    (optimized("extended", "FusedConv"), "optimization_off", 0.4, ["a"], "ORT_ENABLE_ALL"),
    (plain_tflite("off"), "xnnpack_off", 1, ["b", "a"], "OpResolverType.AUTO"),
    (faulting(), "faults_on_new_sizes", 0.08, [], "2 runs of a new input size had 2,000 page"),
    (quantized(), "float_in_quantized", 0.3, ["conv"], "activation_type=QuantType.QUInt8"),
    (quantized(activations="uint8"), "float_in_quantized", 0.3, ["conv"], "already uint8"),
    (
        built(op("dq", "DequantizeLinear", 2), op("conv", "Conv", 8)),
        *("float_in_quantized", 0.8, ["conv"], "QUInt8"),
    ),
    (tflite_converting("int8"), "float_in_quantized", 0.3, ["conv"], "TFLITE_BUILTINS_INT8"),
    (multiplying(), "float_products", 0.8, ["product"], "quantize_dynamic"),
    (multiplying(op_type="Conv"), "float_products", 0.8, ["product"], "quantize_static"),
    (multiplying(op_type="CONV_2D"), "float_products", 0.8, ["product"], "check the accuracy"),
    (accelerating(4), "cpu_fallback", 0.4, ["n"], '"n" (NonZero) takes 4.00 ms a run'),
    (holding(50), "large_arena", 0, ["add"], "holds 50.0 MiB, which is 5.0x the 10.0 MiB"),
    (working(4 * 10**7), "slow_operator", 0.4, ["odd"], "10.0 GFLOP/s, while 3 other"),
]
CLEAN = {
    "threads that fit": threaded(2),
    "one thread on half a CPU": threaded(1, 0.5),
    "no spinning": throttled(spinning="off"),
    "no pool to spin": throttled(threads=1),
    "not throttled": throttled(ms=0),
    "optimised": optimized("all"),
    "optimised earlier": optimized("off", "FusedGemm"),
    "optimised by its provider": optimized("off", placement="OpenVINOExecutionProvider"),
    "no convolution for the last level": optimized("extended"),
    "XNNPACK is on": plain_tflite("on"),
    "nothing for XNNPACK": plain_tflite("off", "LSTM"),
    "few faults": faulting(200),
    "faults in a first run": faulting(novelty=Novelty.FIRST_RUN),
    "no arena to warm up": faulting(options={"arena": "off"}),
    "float that was never quantised": quantized(reads="x"),
    "float16 weights": tflite_converting("float16"),
    "few products": multiplying(1),
    "short products": multiplying(0.05, rest_ms=0.01),
    "short products with one stall": built(operator("a", "MatMul", [1000] * 9 + [9 * MS])),
    "products without weights": multiplying(weights=None),
    "int8 weights": multiplying(op_type="FULLY_CONNECTED", weights=("int8", (8, 8))),
    "depthwise": multiplying(8, "Conv", ("float32", (8, 1, 3, 3)), attributes=("group=8",)),
    "little on the CPU": accelerating(0.1),
    "an ordinary arena": holding(260, 100),
    "a small arena": holding(10, 1),
    "a class that may be larger": holding(50, more_classes=["b"]),
    "an ordinary rate": working(2 * 10**8),
    "peers in 8 bits": working(4 * 10**7, "int8"),
    "a tiny operator with one stall": working(10, samples_ns=[1000] * 9 + [9 * MS]),
    "a busy machine": working(8 * 10**7, columns={"waiting_ns": [5 * MS] * RUNS}),
    "no runs": make_profile(environment=ENVIRONMENT | {"threads": 9}),
    "ticks": ticks_profile(),
}


@pytest.mark.parametrize(("profile", "rule", "share", "names", "words"), PLANTED)
def test_a_planted_condition_gets_its_advice(profile, rule, share, names, words):
    (advice,) = profile.advice()
    assert (advice.rule, advice.share) == (rule, pytest.approx(share))
    assert [each.name for each in advice.operators] == names
    assert words in str(advice)
    (text,) = advice_texts(data_of(profile))
    assert len(text.headline) <= 170 and str(advice).endswith(text.command or ".")


def test_every_rule_is_planted():
    assert {case[1] for case in PLANTED} == {rule.__name__ for rule in RULES}


@pytest.mark.parametrize("name", CLEAN)
def test_a_clean_twin_gets_none(name):
    assert CLEAN[name].advice() == []


def test_the_most_time_at_stake_is_first_and_the_brief_summary_has_two():
    fields = {"columns": {"throttled_ns": [MS] * RUNS}, "options": {"spinning": "on"}}
    profile = quantized(environment=ENVIRONMENT | {"threads": 9}, **fields)
    rules = ["too_many_threads", "float_in_quantized", "spinning_under_quota"]
    assert [each.rule for each in profile.advice()] == rules
    brief = " ".join(profile.summary(brief=True).split())
    assert brief.count("9 threads but") == 1 and "is quantised" in brief and "spin" not in brief


def test_a_slow_run_that_is_also_in_the_ring_counts_once():
    profile = faulting()
    twice = changed(profile, slow_table=data_of(profile).run_table)
    assert str(twice.advice()[0]) == str(profile.advice()[0])


@pytest.mark.parametrize(
    ("name", "word"),
    [
        ("it's $(here); `now`.onnx", "it's $(here); `now`.onnx"),
        ("-o.onnx", "./-o.onnx"),
        ("ranker", "MODEL.onnx"),
        ("two\nlines\x1b.onnx", "MODEL.onnx"),
    ],
)
def test_a_models_name_is_one_word_of_the_command(name, word):
    (text,) = advice_texts(data_of(threaded(8, model=ModelInfo(name, "1"))))
    assert shlex.split(text.command) == [
        "opscope",
        "bench",
        word,
        "--threads",
        "8,2",
        "--shape",
        "1,4",
    ]


def test_the_command_has_the_shapes_that_took_the_most_time():
    def shapes(n):
        return {"-ids": (1, n), "keys": (2, n, 8), "values": (2, n, 8), "fixed": (3,), "flag": ()}

    runs = [RunRow(MS, input_shapes=shapes(1))] * 3 + [RunRow(4 * MS, input_shapes=shapes(9))]
    cache = (2, "n", 8)
    declared = {"-ids": (1, "n"), "keys": cache, "values": cache, "fixed": (3,), "flag": ()}
    profile = make_profile([], runs, environment=ENVIRONMENT | {"threads": 9}, dimensions=declared)
    assert str(profile.advice()[0]).endswith(" --shape 2,9,8 --shape=-ids=1,9")


def test_there_is_no_command_for_a_provider_that_bench_cannot_choose():
    profile = changed(accelerating(0), environment=ENVIRONMENT | {"threads": 9})
    (text,) = advice_texts(data_of(profile))
    assert text.command is None and text.paragraph.endswith("with opscope diff.")
