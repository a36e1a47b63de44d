"""The rules that only point at something, because no remedy for it has been measured."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from opscope._analysis.advice.finding import NOTABLE, Finding, share_in_ring, share_of
from opscope._analysis.advice.products import reads_quantized
from opscope._analysis.layers import steady_total_ns
from opscope._analysis.notices import fallen_back
from opscope._analysis.rates import Rate, main_rates
from opscope._profile.data import ProfileData

# ONNX Runtime's arena holds up to 2.6 times the live bytes in ordinary models.
_ARENA_TIMES_LIVE = 3
_LEAST_SPARE_BYTES = 16 << 20
_TIMES_SLOWER = 4
_COSTLY_OPERATOR = 0.05
_LEAST_PEERS = 2
_LEAST_RUNS = 10  # With fewer, a few stalled calls could decide an operator's median.


@dataclass(frozen=True)
class CpuFallback(Finding):
    rule = "cpu_fallback"


def cpu_fallback(profile: ProfileData) -> CpuFallback | None:
    operators = fallen_back(profile)
    share = share_of(profile, operators)
    return CpuFallback(share, operators) if share >= NOTABLE else None


@dataclass(frozen=True)
class LargeArena(Finding):
    rule = "large_arena"
    arena_bytes: int
    peak_bytes: int


def large_arena(profile: ProfileData) -> LargeArena | None:
    # The arena keeps what the largest inputs needed, so every class must have been described.
    runs = [run for row in profile.classes if (run := row.described) and run.calls]
    if not runs or len(runs) < len(profile.classes):
        return None
    arena_bytes = max(run.arena_bytes or 0 for run in runs)
    largest = max(runs, key=lambda run: run.peak_bytes or 0)
    peak_bytes = largest.peak_bytes or 0
    enough_bytes = max(_ARENA_TIMES_LIVE * peak_bytes, peak_bytes + _LEAST_SPARE_BYTES)
    if not peak_bytes or arena_bytes < enough_bytes:
        return None
    at_peak = tuple(each for each in profile.operators if each.name == largest.peak_operator)
    return LargeArena(0.0, at_peak, arena_bytes, peak_bytes)


@dataclass(frozen=True)
class SlowOperator(Finding):
    rule = "slow_operator"
    # These three describe the costliest of the slow operators.
    rate: Rate
    peers: int
    peers_flops_per_s: float


def slow_operator(profile: ProfileData) -> SlowOperator | None:
    if (rates := main_rates(profile)) is None or rates.runs < _LEAST_RUNS:
        return None
    working = [rate for rate in rates.by_name.values() if rate.flops]
    # On a busy machine a long operator is interrupted in most runs, and a short one in few.
    on_cpu = 1 - share_in_ring(profile, profile.run_table.waiting_ns)
    slow = []
    for rate in sorted(working, key=lambda rate: -rate.operator.self_ns):
        if share_of(profile, [rate.operator]) < _COSTLY_OPERATOR:
            break
        if steady_total_ns(rate.operator) < _COSTLY_OPERATOR / 2 * profile.timed_ns:
            continue  # Only a few stalled calls make it look costly.
        peers = [other for other in working if other is not rate and _are_peers(rate, other)]
        usual = _usual_rate(peers) if len(peers) >= _LEAST_PEERS else 0
        if usual * on_cpu >= _TIMES_SLOWER * (rate.flops_per_s or 0):
            slow.append((rate, len(peers), usual))
    operators = tuple(rate.operator for rate, _, _ in slow)
    return SlowOperator(share_of(profile, operators), operators, *slow[0]) if slow else None


def _are_peers(one: Rate, other: Rate) -> bool:
    """Another device, or another precision, has another peak."""
    a, b = one.operator, other.operator
    return a.placement == b.placement and reads_quantized(a) == reads_quantized(b)


def _usual_rate(rates: Sequence[Rate]) -> float:
    """The median rate, weighted by work. A plain median would be that of the tiny operators."""
    ordered = sorted(rates, key=lambda rate: rate.flops_per_s or 0)
    work = np.cumsum([float(rate.flops or 0) for rate in ordered])
    return ordered[int(np.searchsorted(work, work[-1] / 2))].flops_per_s or 0
