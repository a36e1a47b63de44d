"""python -m benchmarks [GROUP...] prints the figures, and exits 1 if one is past its limit."""

import logging
import sys
from functools import partial

from benchmarks import diff, processes
from benchmarks.advice import advice
from benchmarks.calls import calls
from benchmarks.chains import chains, folder_cost
from benchmarks.creation import creation
from benchmarks.fleet import fleet
from benchmarks.footprint import footprint
from benchmarks.gate import gate
from benchmarks.memory import memory
from benchmarks.micro import micro
from benchmarks.models import CASES, model
from benchmarks.parts import parts
from benchmarks.preloading import preloading
from benchmarks.report import report
from benchmarks.saving import saving
from benchmarks.scaling import scaling
from benchmarks.shipping import shipping
from benchmarks.tensorrt import tensorrt
from benchmarks.top import top
from benchmarks.tracing import tracing
from benchmarks.traffic import traffic
from benchmarks.while_read import while_read
from opscope._capture.machine import describe_machine

HEADLINE = {
    f"run-{name}": partial(processes.between_processes, case)
    for name, case in processes.CASES.items()
}
GROUPS = {
    **HEADLINE,
    "headline": lambda: (figure for group in HEADLINE.values() for figure in group()),
    "quick": lambda: (figure for group in HEADLINE.values() for figure in group(is_quick=True)),
    "from-c": partial(processes.between_processes, processes.FROM_C),
    "chains": chains,
    **{name: partial(model, case) for name, case in CASES.items()},
    "parts": parts,
    "calls": calls,
    "creation": creation,
    "footprint": footprint,
    "preloading": preloading,
    "saving": saving,
    "fleet": fleet,
    "scaling": scaling,
    "micro": micro,
    "memory": memory,
    "folder": folder_cost,
    "while-read": while_read,
    "top": top,
    "shipping": shipping,
    "tracing": tracing,
    "diff-onnx": partial(diff.unchanged, "magika.onnx"),
    "diff-tflite": partial(diff.unchanged, "face_detection.tflite"),
    "diff-slowed": diff.slowed,
    "diff-neighbour": diff.beside_a_neighbour,
    "gate": gate,
    "advice": advice,
    "traffic": traffic,
    "report": report,
    "tensorrt": tensorrt,
}
# Two repeat other groups, one needs a GPU, and the others judge answers and not a cost.
ONLY_BY_NAME = {"headline", "quick", "tensorrt", "gate", "traffic"}
ONLY_BY_NAME |= {name for name in GROUPS if name.startswith("diff-")}


def main(names: list[str]) -> int:
    if unknown := set(names) - set(GROUPS):
        sys.exit(f"there is no group {min(unknown)!r}: choose from {', '.join(GROUPS)}")
    logging.getLogger("opscope").addFilter(lambda record: "is on a disk" not in record.getMessage())
    print(", ".join(f"{key} {value}" for key, value in describe_machine().items()), end="\n\n")
    print("| figure | measured | A/A control | limit |\n|---|---|---|---|")
    missed = 0
    for name in names or [name for name in GROUPS if name not in ONLY_BY_NAME]:
        for figure in GROUPS[name]():
            limit = f"{figure.limit}, MISSED" if figure.holds is False else figure.limit
            print(f"| {figure.name} | {figure.measured} | {figure.control} | {limit} |", flush=True)
            missed += figure.holds is False
    return 1 if missed else 0


sys.exit(main(sys.argv[1:]))
