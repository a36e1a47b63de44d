"""Profiles with a described run."""

import numpy as np

from opscope._profile.columns import frozen
from opscope._profile.described_run import CallFigures, DescribedRun
from opscope._profile.shape_classes import ClassRow, already_read
from opscope._profile.tensor_spec import TensorSpec
from tests.profiles import RunRow, make_profile, operator, stats_of

SHAPES = {"x": (1, 4)}
FLOATS = (TensorSpec("x", np.dtype(np.float32), (1, 4)),)


def run(*durations_ns, **fields):
    """A run that calls the first operator once for each duration."""
    return RunRow(sum(durations_ns), [(0, None, ns) for ns in durations_ns], **fields)


def rated(runs, flops=50_000, live_bytes=1024, shapes=SHAPES, of_operator=(), **fields):
    """One product, which moves 2,000 bytes."""
    durations_ns = [each.duration_ns for each in runs]
    own = {"inputs": FLOATS, "op_type": "MatMul", "name": "product", **dict(of_operator)}
    row = operator(samples_ns=durations_ns, flops=flops, moved_bytes=2000, **own)
    described = DescribedRun(shapes, {row.name: CallFigures(flops, 2000, 16, live_bytes)})
    totals_ns = frozen([sum(durations_ns)])
    only = ClassRow("n≤4", stats_of(durations_ns), len(runs), totals_ns, already_read(described))
    return make_profile([row], runs, classes=(only,), dimensions={"x": (1, "n")}, **fields)
