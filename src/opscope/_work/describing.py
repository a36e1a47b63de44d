"""Sums up the calls of a described run."""

from collections.abc import Mapping

from opscope._profile.described_run import MAX_PEAK_TENSORS, CallFigures, DescribedRun, LiveTensor
from opscope._profile.runs import InputShapes
from opscope._work.flops import flops_of
from opscope._work.live_bytes import Step, lifetimes, live_bytes
from opscope._work.moved_bytes import moved_bytes_of


def described_run(
    input_shapes: InputShapes, steps: Mapping[str, Step], arena_bytes: int | None
) -> DescribedRun:
    """`steps` is by the operators' names."""
    found = lifetimes(list(steps.values()))
    live = live_bytes(found, len(steps))
    calls = {
        name: CallFigures(flops_of(call), moved_bytes_of(call), call.output_bytes, size)
        for (name, (call, _)), size in zip(steps.items(), live, strict=True)
    }
    peak = live.index(max(live)) if live else 0
    at_peak = [each for each in found if each.bytes and each.first <= peak <= each.last]
    largest = sorted(at_peak, key=lambda each: -each.bytes)[:MAX_PEAK_TENSORS]
    tensors = tuple(LiveTensor(each.tensor.spec, each.bytes) for each in largest)
    return DescribedRun(input_shapes, calls, tensors, arena_bytes)
