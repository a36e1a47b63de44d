"""The rules about how a session is set up. Their remedies leave the model as it is."""

from dataclasses import dataclass

import numpy as np

from opscope._analysis.advice.finding import NOTABLE, Finding, share_in_ring, share_of
from opscope._analysis.advice.products import CONVOLUTIONS, PRODUCTS
from opscope._analysis.notices import accelerated, excess_threads
from opscope._analysis.signs import PAGE_FAULT_NS
from opscope._profile.data import ProfileData
from opscope._profile.runs import Novelty

# Only ONNX Runtime's optimiser writes these types. A model that has one without the optimiser was
# optimised earlier and saved, which is a good way to load faster.
_OPTIMIZED_TYPES = {
    *("FusedConv", "FusedGemm", "FusedMatMul", "NhwcFusedConv", "ReorderInput", "ReorderOutput"),
    *("BiasGelu", "FastGelu", "QuickGelu", "SkipLayerNormalization", "EmbedLayerNormalization"),
    *("DynamicQuantizeMatMul", "MatMulIntegerToFloat"),
}
_X86 = ("x86_64", "AMD64")
_NOTABLE_THROTTLING = 0.05
# After a warm-up on the largest size, a new size still takes up to a few hundred page faults.
_MANY_FAULTS = 500
_NOTABLE_FAULTS = 0.01


@dataclass(frozen=True)
class TooManyThreads(Finding):
    rule = "too_many_threads"
    threads: int
    cpus: float
    waiting: float  # The calling thread waited for a CPU for at least this share of the time.


def too_many_threads(profile: ProfileData) -> TooManyThreads | None:
    if (excess := excess_threads(profile)) is None:
        return None
    return TooManyThreads(1.0, (), *excess, share_in_ring(profile, profile.run_table.waiting_ns))


@dataclass(frozen=True)
class SpinningUnderQuota(Finding):
    rule = "spinning_under_quota"
    threads: int
    throttled_runs: int


def spinning_under_quota(profile: ProfileData) -> SpinningUnderQuota | None:
    threads, throttled_ns = profile.threads, profile.run_table.throttled_ns
    # One thread has no pool, so nothing spins.
    if profile.options.get("spinning") != "on" or threads is None or threads < 2:
        return None
    if (share := share_in_ring(profile, throttled_ns)) < _NOTABLE_THROTTLING:
        return None
    return SpinningUnderQuota(share, (), threads, int(np.count_nonzero(throttled_ns > 0)))


@dataclass(frozen=True)
class OptimizationOff(Finding):
    rule = "optimization_off"
    level: str


def optimization_off(profile: ProfileData) -> OptimizationOff | None:
    level, operators = profile.options.get("optimization"), profile.operators
    # Providers that compile the graph, such as OpenVINO, ask their users to turn optimisation off.
    if not operators or accelerated(profile):
        return None
    types = {each.op_type for each in operators}
    if level in ("off", "basic") and not types & _OPTIMIZED_TYPES:
        return OptimizationOff(1.0, (), level)
    # The last level adds only a faster layout for convolutions, on x86.
    if level == "extended" and profile.environment.get("machine") in _X86:
        convolutions = tuple(each for each in operators if each.op_type in CONVOLUTIONS)
        if "ReorderOutput" not in types and (share := share_of(profile, convolutions)) >= NOTABLE:
            return OptimizationOff(share, convolutions, level)
    return None


@dataclass(frozen=True)
class XnnpackOff(Finding):
    rule = "xnnpack_off"


def xnnpack_off(profile: ProfileData) -> XnnpackOff | None:
    if profile.options.get("xnnpack") != "off":
        return None
    plain = tuple(each for each in profile.operators if each.placement == "CPU")
    # XNNPACK gains the most in products. It does not take some other operators, such as LSTMs.
    if share_of(profile, (each for each in plain if each.op_type in PRODUCTS)) < NOTABLE:
        return None
    return XnnpackOff(share_of(profile, plain), plain)


@dataclass(frozen=True)
class FaultsOnNewSizes(Finding):
    rule = "faults_on_new_sizes"
    runs: int
    faults: int
    runs_ns: int


def faults_on_new_sizes(profile: ProfileData) -> FaultsOnNewSizes | None:
    # Without an arena, the runtime does not keep the memory of a warm-up.
    if profile.options.get("arena") == "off":
        return None
    # A slow run may also be in the ring, so the runs are told apart by session and id.
    runs = {
        (table.session_id[at], table.id[at]): (table.page_faults[at], table.duration_ns[at])
        for table in (profile.run_table, profile.slow_table)
        for at in np.flatnonzero(
            (table.novelty == Novelty.NEW_SHAPE) & (table.page_faults >= _MANY_FAULTS)
        ).tolist()
    }
    pairs = [(int(faults), int(ns)) for faults, ns in runs.values()]
    most_ns = sum(min(faults * PAGE_FAULT_NS, ns) for faults, ns in pairs)
    if (share := min(most_ns / max(profile.latency.total_ns, 1), 1.0)) < _NOTABLE_FAULTS:
        return None
    faults, runs_ns = map(sum, zip(*pairs, strict=True))
    return FaultsOnNewSizes(share, (), len(pairs), faults, runs_ns)
