"""ONNX Runtime's own profiler, on which `opscope bench` falls back when the hook cannot be used.

That profiler cannot be started again after it has been read. So it cannot serve an application's
session, but it can serve a session that the benchmark owns.
"""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from opscope._backends.onnxruntime.runtime import installed_module
from opscope._importers.building import slowest
from opscope._importers.onnxruntime import read_profile
from opscope._importers.source import open_source
from opscope._profile.columns import frozen
from opscope._profile.data import ProfileData


def measure(benchmark: Callable[[dict[str, Any]], ProfileData], warmup: int) -> ProfileData:
    """Run the benchmark under ONNX Runtime's profiler, and return the profile.

    `benchmark` opens a Session with the options that it is given, runs it, and closes it.
    """
    session_options = installed_module().C.SessionOptions()
    session_options.enable_profiling = True
    with tempfile.TemporaryDirectory() as folder:
        session_options.profile_file_prefix = str(Path(folder, "profile"))
        recorded = benchmark({"session_options": session_options})
        (trace,) = Path(folder).iterdir()  # The runtime wrote the trace when the session closed.
        with open_source(trace) as source:
            return _joined(recorded, read_profile(source, warmup), warmup)


def _joined(recorded: ProfileData, traced: ProfileData, warmup: int) -> ProfileData:
    """Combine the runtime's trace with the details that only our recording has.

    The runtime's profiler stops at a million events, so the trace may hold only the earlier runs.
    """
    ours, theirs = recorded.run_table, traced.run_table
    # The trace's times count from the session's start. To get wall-clock times, align the trace's
    # last run with the last run that we recorded.
    origin_ns = ours.started_at_ns[-1] - theirs.started_at_ns[-1]
    runs = replace(
        theirs,
        id=frozen(theirs.id + warmup),
        started_at_ns=frozen(theirs.started_at_ns + origin_ns),
        is_dated=True,
        host=(ours.host[-1],) * len(theirs.id),
        input_shapes=(ours.input_shapes[-1],) * len(theirs.id),
    )
    return replace(
        traced,
        model=recorded.model,
        environment={**traced.environment, **recorded.environment},
        load_ns=recorded.load_ns,
        capture_reason=f"from ONNX Runtime's own profiler, as {recorded.capture_reason}",
        first_run_ns=recorded.first_run_ns,
        run_table=runs,
        slow_table=slowest(runs),
    )
