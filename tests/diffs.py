"""Profiles to compare."""

from tests.profiles import ENVIRONMENT, RunRow, make_profile, operator

US = 1000


def timed(*parts, runs=20, outside=10, **fields):
    """Equal runs of operators, each given as (name, type, microseconds, other fields)."""
    rows = [
        operator(name, kind, [us * US] * runs, **dict(*more)) for name, kind, us, *more in parts
    ]
    return make_profile(rows, [run_of([part[2] for part in parts], outside)] * runs, **fields)


def run_of(microseconds, outside=10, **fields):
    events = [(at, None, round(us * US)) for at, us in enumerate(microseconds)]
    return RunRow(sum(ns for _, _, ns in events) + outside * US, events, **fields)


def sized(length, us, runs=1, *, cpu_us=None, name="x"):
    """Runs for `served` with an input of this length, which take `us` in all."""
    cpu = {} if cpu_us is None else {"cpu_ns": round(cpu_us * US)}
    return [run_of([0.8 * us, 0.2 * us], 0, input_shapes={name: (1, length)}, **cpu)] * runs


def served(runs, threads=1, placement="CPUExecutionProvider", **fields):
    rows = [operator(name, kind, placement=placement) for name, kind in ("aA", "bB")]
    return make_profile(rows, runs, environment=ENVIRONMENT | {"threads": threads}, **fields)


def layer(name, us=100, op_type=None):
    return name, op_type, us, {"placement": "TensorRT", "timed_on": "device"}


def matches(diff):
    return {
        (row.match, *(tuple(each.name for each in side) for side in (row.before, row.after)))
        for row in diff.rows
        if row.match != "remainder"
    }


def assert_adds_up(diff):
    for rows in (diff.rows, diff.families):
        for side in ("before", "after"):
            whole = getattr(diff.run, f"{side}_ns")
            assert abs(sum(getattr(row, f"{side}_ns") for row in rows) - whole) < 1
            if diff.before.operators and diff.after.operators:
                listed = [each.name for row in rows for each in getattr(row, side)]
                assert sorted(listed) == sorted(op.name for op in getattr(diff, side).operators)
