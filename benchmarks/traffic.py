"""Whether `explain` is right on traffic with inputs of many sizes, and one planted stall."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

import opscope
from benchmarks.figures import Figure, find_model, without_model
from opscope._analysis.baseline import Baselines
from opscope._analysis.causes import diagnose
from opscope._api.profile import data_of
from tests.models.decoder import decoder, decoder_inputs, stall_inputs, with_stall

TEXTS, CHATS = 1000, 60
MAX_BLAMED = 0.01
# The stall fills this many floats. That takes less time than the longest ordinary runs.
STALL_WIDTH = 1 << 23

Request = tuple[dict[str, Any], bool]  # The inputs, and whether to plant a stall.


def traffic() -> Iterator[Figure]:
    name = "MiniLM with 4 to 256 tokens"
    if path := find_model("minilm.onnx"):
        yield from _judge(name, path.read_bytes(), _texts())
    else:
        yield without_model(name, "minilm.onnx")
    yield from _judge("a decoder with a cache", decoder(), _chats())


def _texts() -> Iterator[Request]:
    """Most texts are short, as in a real service."""
    lengths = np.rint(2 ** np.random.default_rng(0).uniform(2, 8, TEXTS)).astype(int)
    planted = TEXTS // 2
    lengths[planted] = 6
    for at, length in enumerate(lengths):
        ones = np.ones((1, length), np.int64)
        inputs = {"input_ids": ones, "attention_mask": ones, "token_type_ids": 0 * ones}
        yield inputs, at == planted


def _chats() -> Iterator[Request]:
    rng = np.random.default_rng(0)
    for chat in range(CHATS):
        prompt = int(rng.integers(4, 512))
        yield decoder_inputs(prompt, 0), False
        for step in range(int(rng.integers(20, 80))):
            yield decoder_inputs(1, prompt + step), (chat, step) == (CHATS // 2, 10)


def _judge(name: str, model: bytes, requests: Iterable[Request]) -> Iterator[Figure]:
    with opscope.Session(with_stall(model), threads=1) as session:
        for inputs, stalls in requests:
            with opscope.tag("planted" if stalls else "steady"):
                session.run(inputs | stall_inputs(STALL_WIDTH * stalls))
        profile = session.profile()

    data = data_of(profile)
    baselines = Baselines(data)
    steady = [run for run in profile.runs if run.tag == "steady"]
    causes = Counter(diagnose(data, run, baselines).cause for run in steady)
    blamed = causes["one_operator"] / len(steady)
    counts = ", ".join(f"{count:,} {cause or 'no cause'}" for cause, count in causes.most_common())
    yield Figure(
        f"{name}: steady runs that are blamed on an operator",
        f"{blamed:.2%} of {len(steady):,} ({counts})",
        limit=f"{MAX_BLAMED:.0%}",
        holds=blamed < MAX_BLAMED,
    )

    label, wanted = f"{name}: a stall planted in a short run", "one_operator in stall"
    stall = next((run for run in profile.slow_runs if run.tag == "planted"), None)
    if stall is None:
        yield Figure(label, "not kept", limit=wanted, holds=False)
        return
    explanation = profile.explain(stall)
    found = f"{explanation.cause} in {next(iter(explanation.excess_ns), None)}"
    on_cpu = "" if stall.cpu_ns is None else f", {stall.cpu_ns / stall.duration_ns:.0%} on the CPU"
    yield Figure(label, f"kept{on_cpu}: {found}", limit=wanted, holds=found == wanted)
