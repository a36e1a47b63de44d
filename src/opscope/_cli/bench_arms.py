"""The arms of a benchmark. An arm is one model, with one thread count and one set of shapes."""

import argparse
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from opscope._api.profile import data_of
from opscope._backends.model_file import ModelFile, read_model
from opscope._capture.settings import Recording
from opscope._cli.bench_inputs import make_inputs, read_inputs, shapes_in
from opscope._cli.bench_shapes import GivenShapes, combinations, with_sizes
from opscope._descriptors import Backend
from opscope._session import Session

RUNS_ONLY = Recording(capture="runs")


@dataclass(frozen=True, eq=False, kw_only=True)
class Arm:
    label: str  # The model's path as the user gave it, with a number if that path is repeated.
    model: ModelFile
    backend: Backend
    signature: str | None
    inputs_file: str | None
    seed: int
    shapes: GivenShapes  # With `sizes` applied.
    sizes: Mapping[str, int]  # From `--dim`.
    threads: int | None
    # The arm of the first model that has the same threads and sizes. None for the first model.
    reference: "Arm | None" = None

    @property
    def is_built_for_shapes(self) -> bool:
        is_compiled = self.model.format is not None and self.model.format.is_compiled
        return self.backend.builds_for_shapes and not is_compiled

    def open(self, recording: Recording, more_options: Mapping[str, Any] | None = None) -> Session:
        options: dict[str, Any] = {} if self.signature is None else {"signature": self.signature}
        if self.is_built_for_shapes:
            # Build the model for only the shapes that the benchmark will use.
            shapes = dict(self.shapes) if self.inputs_file is None else shapes_in(self.inputs_file)
            options |= {"shapes": shapes, "free_dimensions": 1}
        return Session(
            self.model.source,
            backend=self.backend.name,
            threads=self.threads,
            options={**options, **(more_options or {})},
            recording=recording,
        )

    def feed(self, session: Session) -> dict[str, Any]:
        if self.inputs_file is None:
            return make_inputs(session.inputs, self.shapes, self.seed)
        return read_inputs(self.inputs_file, session.inputs)


def arms_of(args: argparse.Namespace) -> list[Arm]:
    """Return every combination of sizes, threads and model. The models vary fastest."""
    paths, all_sizes = [args.model, *args.others], combinations(args.dim)
    models = [_plain_arm(path, paths[:at].count(path), args) for at, path in enumerate(paths)]
    by_model = [_sized(arm, all_sizes) for arm in models]
    arms = []
    for first, *others in zip(*by_model, strict=True):
        for threads in args.threads or [None]:
            reference = replace(first, threads=threads or first.threads)
            arms.append(reference)
            arms += [
                replace(arm, threads=threads or arm.threads, reference=reference) for arm in others
            ]
    return arms


def _plain_arm(path: str, earlier_uses: int, args: argparse.Namespace) -> Arm:
    model = read_model(path)
    backend = model.backend(args.backend)
    # Only on one thread can CPU time tell a slower model from a busy machine.
    needs_one_thread = args.fail_above is not None and backend.timed_on == "host"
    return Arm(
        label=f"{path} ({earlier_uses + 1})" if earlier_uses else path,
        model=model,
        backend=backend,
        signature=args.signature,
        inputs_file=args.inputs,
        seed=args.seed,
        shapes=args.shape,
        sizes={},
        threads=1 if needs_one_thread else None,
    )


def _sized(arm: Arm, all_sizes: list[dict[str, int]]) -> list[Arm]:
    """Return a copy of `arm` for each combination of sizes."""
    if all_sizes == [{}]:
        return [arm]
    # A backend that needs the shapes before it loads cannot be asked for the dimensions.
    reader = replace(arm, backend=arm.model.backend(None)) if arm.is_built_for_shapes else arm
    with reader.open(RUNS_ONLY) as session:
        specs, declared = session.inputs, data_of(session.profile()).dimensions or {}
    return [
        replace(arm, sizes=sizes, shapes=with_sizes(arm.label, specs, declared, arm.shapes, sizes))
        for sizes in all_sizes
    ]
