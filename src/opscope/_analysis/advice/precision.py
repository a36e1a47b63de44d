"""The rules about float arithmetic that could be done in 8 bits."""

from dataclasses import dataclass
from itertools import pairwise

from opscope._analysis.advice.finding import NOTABLE, Finding, share_of
from opscope._analysis.advice.products import is_depthwise, is_float_product, reads_quantized
from opscope._analysis.layers import steady_total_ns
from opscope._analysis.notices import accelerated
from opscope._profile.data import ProfileData
from opscope._profile.operator import Operator, weights_of

_MOSTLY = 0.5
# A depthwise convolution does little arithmetic for each byte, so it gains less from 8 bits.
_LEAST_DENSE = 0.4
# Below this time in a run, converting to 8 bits and back can cost as much as it saves.
_LEAST_NS = 100_000


@dataclass(frozen=True)
class FloatInQuantized(Finding):
    rule = "float_in_quantized"
    # False if the activations are known to be unsigned. The usual remedy is then already in use.
    may_be_signed: bool


def float_in_quantized(profile: ProfileData) -> FloatInQuantized | None:
    # Below the level "extended", ONNX Runtime fuses no quantised operator. Another rule says so.
    if profile.options.get("optimization") in ("off", "basic") or accelerated(profile):
        return None
    islands = _float_islands(profile)
    if (share := share_of(profile, islands)) < NOTABLE:
        return None
    written = [spec for each in profile.operators if _quantizes(each) for spec in each.outputs]
    may_be_signed = not written or any(spec.dtype == "int8" for spec in written)
    return FloatInQuantized(share, islands, may_be_signed)


@dataclass(frozen=True)
class FloatProducts(Finding):
    rule = "float_products"


def float_products(profile: ProfileData) -> FloatProducts | None:
    if profile.time_unit != "ns" or accelerated(profile):
        return None
    islands = {each.name for each in _float_islands(profile)}
    products = [op for op in profile.operators if is_float_product(op) and op.name not in islands]
    # Quantisers leave alone the products of two activations, as in attention.
    if any(map(weights_of, profile.operators)):
        products = [each for each in products if weights_of(each)]
    share = share_of(profile, products)
    if share < _MOSTLY or sum(map(steady_total_ns, products)) < _LEAST_NS * profile.timed_runs:
        return None
    dense = share_of(profile, (each for each in products if not is_depthwise(each)))
    return FloatProducts(share, tuple(products)) if dense >= _LEAST_DENSE else None


def _float_islands(profile: ProfileData) -> tuple[Operator, ...]:
    """Return the float products that read a value which was converted from 8 bits."""
    operators = profile.operators
    converted = {spec.name for each in operators if _dequantizes(each) for spec in each.outputs}
    if converted - {""}:
        readers = [op for op in operators if any(spec.name in converted for spec in op.inputs)]
    else:
        # The file does not name the values. A conversion usually runs just before its reader.
        readers = [after for before, after in pairwise(operators) if _dequantizes(before)]
    return tuple(filter(is_float_product, readers))


def _quantizes(operator: Operator) -> bool:
    return operator.op_type in ("QuantizeLinear", "QUANTIZE")


def _dequantizes(operator: Operator) -> bool:
    # TFLite also has this operator for float16 weights, in a model that is not quantised.
    if operator.op_type == "DEQUANTIZE":
        return reads_quantized(operator)
    return operator.op_type == "DequantizeLinear"
