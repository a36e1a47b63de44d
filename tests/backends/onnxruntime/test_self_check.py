"""The search for the runtime's layout is not misled by what the heap held before."""

import random

from tests.backends.onnxruntime.stock import models, stock_session

from opscope._backends.onnxruntime import canaries, runtime  # isort: skip
from opscope._capture.self_check import check_here  # isort: skip


def test_the_layout_is_the_same_on_a_heap_full_of_dead_sessions():
    choices = random.Random(0)
    litter, layouts, module = [], [], runtime.installed_module()
    for _ in range(20):
        litter += [
            canaries._canary(module),
            canaries._canary(module),
            stock_session(models.nested()),
        ]
        choices.shuffle(litter)
        del litter[choices.randrange(6) :]
        layouts.append(check_here(canaries.__name__, module, "native").offsets)
    assert layouts == [layouts[0]] * 20
