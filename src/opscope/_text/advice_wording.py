"""The words for each kind of finding. They never promise a speed-up: the user measures it."""

from functools import singledispatch
from typing import NamedTuple

from opscope._analysis.advice import pointers, precision, settings
from opscope._analysis.advice.finding import Finding, share_of
from opscope._analysis.advice.products import CONVOLUTIONS, TFLITE_PRODUCTS
from opscope._analysis.notices import fitting_threads, oversubscription
from opscope._analysis.totals import costliest, own_time_ns
from opscope._profile.data import ProfileData
from opscope._profile.operator import Operator, weights_of
from opscope._profile.operator_names import known_name
from opscope._profile.tensor_spec import shape_text
from opscope._text.bench_command import bench_command, changed_file, costliest_shapes
from opscope._text.costs import per_run
from opscope._text.values import duration, flops, known, rate_text, shorten, size, times
from opscope._words import counted, printable

_NAME_WIDTH = 50
_DIFF = "record again, and compare the two recordings with opscope diff."
_PROVE_BY_DIFF = f"To prove it, {_DIFF}"
_ONLY_POINTS = f"No remedy for this has been measured. After a change, {_DIFF}"
_STATIC = (
    "onnxruntime.quantization.quantize_static with activation_type=QuantType.QUInt8, "
    "weight_type=QuantType.QInt8 and real inputs to calibrate on"
)
_CONVERTER = (
    "TFLiteConverter with optimizations=[tf.lite.Optimize.DEFAULT], a representative_dataset and "
    "target_spec.supported_ops=[tf.lite.OpsSet.TFLITE_BUILTINS_INT8]"
)


class Wording(NamedTuple):
    headline: str
    evidence: str  # With the time at stake.
    change: str
    proof: str = _PROVE_BY_DIFF
    command: str | None = None


@singledispatch
def wording(finding: Finding, profile: ProfileData) -> Wording:
    raise TypeError(f"the rule {finding.rule} has no wording")


@wording.register
def _too_many_threads(found: settings.TooManyThreads, profile: ProfileData) -> Wording:
    warning, count = str(oversubscription(found.threads, found.cpus)), fitting_threads(found.cpus)
    waited = f" The calling thread waited for a CPU for at least {found.waiting:.0%} of the time."
    command = bench_command(profile, threads=(found.threads, count))
    return Wording(
        warning,
        f"{warning} {_whole_run(profile)}{waited if found.waiting >= 0.01 else ''}",
        f"The option is threads={count} in opscope.Session, intra_op_num_threads in ONNX Runtime "
        "and num_threads in TFLite.",
        "To prove it, run this under the same CPU limit:" if command else _PROVE_BY_DIFF,
        command,
    )


@wording.register
def _spinning(found: settings.SpinningUnderQuota, profile: ProfileData) -> Wording:
    return Wording(
        f"A CPU quota stopped the runs for {found.share:.0%} of their time, and idle threads spin: "
        'set "session.intra_op.allow_spinning" to "0".',
        f"The cgroup's CPU quota throttled {found.throttled_runs:,} of the latest "
        f"{counted(len(profile.run_table.id), 'run')}, for at least {found.share:.0%} of the time. "
        f"The session has {found.threads:,} threads, and its idle threads spin, which uses up the "
        "quota.",
        'Call add_session_config_entry("session.intra_op.allow_spinning", "0") on the '
        "SessionOptions. One thread needs no such setting.",
    )


@wording.register
def _optimization(found: settings.OptimizationOff, profile: ProfileData) -> Wording:
    state = "is off" if found.level == "off" else f'is only at the level "{found.level}"'
    evidence = f"No operator is fused. {_whole_run(profile)}"
    if found.operators:
        evidence = f"That leaves out the fastest layout. {_cost(found, profile, 'convolution')}"
    return Wording(
        f"Graph optimisation {state}: set graph_optimization_level to ORT_ENABLE_ALL.",
        f"ONNX Runtime's graph optimisation {state}. {evidence}",
        "Set graph_optimization_level in the SessionOptions to "
        "GraphOptimizationLevel.ORT_ENABLE_ALL, which is the default.",
        *_proof_by_defaults(profile),
    )


@wording.register
def _xnnpack(found: settings.XnnpackOff, profile: ProfileData) -> Wording:
    return Wording(
        f"XNNPACK is off, so {found.share:.0%} of the time is in TFLite's plain kernels: use "
        "OpResolverType.AUTO.",
        f"XNNPACK is off, so TFLite's plain kernels do the work. {_cost(found, profile)}",
        "Use the default, OpResolverType.AUTO, as the Interpreter's experimental_op_resolver_type "
        "or as op_resolver in opscope.Session. Do not set experimental_preserve_all_tensors.",
        *_proof_by_defaults(profile),
    )


@wording.register
def _faults(found: settings.FaultsOnNewSizes, profile: ProfileData) -> Wording:
    what = f"{counted(found.runs, 'run')} of a new input size had {found.faults:,} page faults"
    return Wording(
        f"{what}: warm up with two runs of the largest size.",
        f"{what}, because the runtime needed new memory. That was in {duration(found.runs_ns)} of "
        f"run time, and the faults can account for up to {found.share:.0%} of all the time.",
        "Before the first request, run the session twice on the largest inputs that you accept. "
        "The runtime then keeps that memory.",
        "To prove it, record again, and compare the first run of each size with opscope explain.",
    )


@wording.register
def _islands(found: precision.FloatInQuantized, profile: ProfileData) -> Wording:
    if _is_tflite(found):
        short, change = "convert it again, all in int8", f"Convert it again, with {_CONVERTER}."
    elif found.may_be_signed:
        short = "quantise again with uint8 activations"
        change = (
            "ONNX Runtime fuses fewer operators if the activations are int8. Quantise the float "
            f"model again, with {_STATIC}."
        )
    else:
        short = "check which nodes the quantiser left out"
        change = (
            "Its activations are already uint8. Check that op_types_to_quantize and "
            "nodes_to_exclude let the quantiser take these nodes."
        )
    return Wording(
        f"The model is quantised, but {found.share:.0%} of the time is in float products: {short}.",
        "The model is quantised, but some values are converted back to float for their products. "
        + _cost(found, profile, "float product"),
        change,
        *_proof_by_new_model(profile, "new"),
    )


@wording.register
def _products(found: precision.FloatProducts, profile: ProfileData) -> Wording:
    convolutions = [each for each in found.operators if each.op_type in CONVOLUTIONS]
    if _is_tflite(found):
        how = _CONVERTER
    elif 4 * share_of(profile, convolutions) > found.share:
        how = _STATIC  # Dynamic quantisation was measured not to help convolutions.
    else:
        how = "onnxruntime.quantization.quantize_dynamic with weight_type=QuantType.QInt8"
    kinds = {
        "convolutions" if "conv" in str(each.op_type).lower() else "matrix products"
        for each in found.operators
    }
    what = " and ".join(sorted(kinds))
    return Wording(
        f"{found.share:.0%} of the time is in float {what}: try quantising to 8 bits, and check "
        "the accuracy.",
        f"Most of the time is in float32 {what}. {_cost(found, profile)}",
        f"Try quantising the model to 8 bits, with {how}.",
        *_proof_by_new_model(profile, "int8"),
    )


@wording.register
def _fallback(found: pointers.CpuFallback, profile: ProfileData) -> Wording:
    return Wording(
        f"{found.share:.0%} of the time is in operators that the accelerator left to the CPU: see "
        "whether it can take them.",
        f"The accelerator left part of the model to the CPU. {_cost(found, profile)}",
        "Look up their types and shapes in the accelerator's list of supported operators. The "
        "runtime's verbose log may say why it left them.",
        _ONLY_POINTS,
    )


@wording.register
def _arena(found: pointers.LargeArena, profile: ProfileData) -> Wording:
    what = (
        f"The runtime's arena holds {size(found.arena_bytes)}, which is "
        f"{times(found.arena_bytes, found.peak_bytes)} the {size(found.peak_bytes)} that the "
        "tensors need at once"
    )
    where = "".join(f" Their peak is at {_named(each)}." for each in found.operators)
    return Wording(
        f"{what}: look into it if memory is short.",
        f"{what}.{where} This costs memory, and no time.",
        "The rest can be kernels' scratch memory, gaps between tensors, or what an earlier and "
        "larger input needed.",
        "No remedy for this has been measured. After a change, record again, and compare the two "
        "sizes in opscope summary.",
    )


@wording.register
def _slow_operator(found: pointers.SlowOperator, profile: ProfileData) -> Wording:
    operator, usual = found.rate.operator, f"{flops(found.peers_flops_per_s)}/s"
    specs = dict.fromkeys((*operator.inputs, *weights_of(operator)))
    # Scales and biases have at most one dimension.
    shapes = [shape_text(spec.shape) for spec in specs if spec.shape and len(spec.shape) > 1][:2]
    reads = f" It reads {' and '.join(shapes)}." if shapes else ""
    cost, others = _time_at_stake(found, profile), len(found.operators) - 1
    stake = f"It takes {cost}."
    if others:
        stake = f"It and {counted(others, 'other slow operator')} take {cost}."
    return Wording(
        f"{_named(operator)} does {flops(found.rate.flops_per_s)}/s, and its peers {usual}: look "
        "at its shapes.",
        f"{_named(operator)} works at {rate_text(found.rate)}, while {found.peers:,} other "
        f"operators typically reach {usual}.{reads} {stake}",
        "Look at its shapes and attributes. Few channels, many groups or a small batch can keep a "
        "kernel from its full speed.",
        _ONLY_POINTS,
    )


def _named(operator: Operator) -> str:
    name = shorten(printable(known_name(operator)), _NAME_WIDTH)
    return f'"{name}" ({shorten(printable(known(operator.op_type)), _NAME_WIDTH // 2)})'


def _is_tflite(found: Finding) -> bool:
    return found.operators[0].op_type in TFLITE_PRODUCTS


def _time_at_stake(found: Finding, profile: ProfileData) -> str:
    return f"{per_run(profile, own_time_ns(found.operators))} a run, {found.share:.0%} of the time"


def _cost(found: Finding, profile: ProfileData, noun: str = "operator") -> str:
    count, cost = len(found.operators), _time_at_stake(found, profile)
    first = _named(costliest(found.operators, 1)[0])
    if count == 1:
        return f"The {noun} {first} takes {cost}."
    return f"{counted(count, noun)} take {cost}. The costliest is {first}."


def _whole_run(profile: ProfileData) -> str:
    mean = duration(profile.latency.mean_ns, profile.time_unit)
    return f"The whole run is at stake{f', {mean} on average' if profile.latency.count else ''}."


def _proof_by_defaults(profile: ProfileData) -> tuple[str, str | None]:
    """`bench` has no flag for the runtime's options. It always uses their defaults."""
    command, (_, median_ns) = bench_command(profile), costliest_shapes(profile)
    if command is None or median_ns is None:
        return _PROVE_BY_DIFF, None
    return (
        "To prove it, run this on the same machine. It uses the default, so compare its p50 with "
        f"the {duration(median_ns)} that these shapes took here:",
        command,
    )


def _proof_by_new_model(profile: ProfileData, mark: str) -> tuple[str, str | None]:
    accuracy = "The outputs will change, so check the accuracy on your own data."
    name = changed_file(profile, mark)
    if command := bench_command(profile, other_model=name):
        proof = f"Not every model gets faster. To prove it, save the new model as {name} and run:"
        return f"{accuracy} {proof}", command
    return f"{accuracy} {_PROVE_BY_DIFF}", None
