"""Programs that use TFLite in the usual ways and in odd ones."""

from pathlib import Path

import numpy as np

from tests.differential import attempt, program
from tests.differential.runtimes import X
from tests.models import delegates


class _Array(np.ndarray):
    pass


def _allocated(rt, name="chain"):
    interpreter = rt.new(model=getattr(rt.models, name)())
    interpreter.allocate_tensors()
    return interpreter


@program(runs=17)
def every_kind_of_value(rt):
    interpreter = _allocated(rt)
    unaligned = np.frombuffer(b"\0" + (3 * X).tobytes(), np.float32, offset=1).reshape(X.shape)
    values = [
        *(X, X[:, ::-1], 2 * X.view(_Array), unaligned, np.ma.masked_less(X, 0), np.matrix(X)),
        *(X.tolist(), X[0], X.T, X[:0], X.reshape(2, 2), None, "text"),
        *(X.astype(dtype) for dtype in (np.float64, ">f4", np.int32, object)),
    ]
    return [
        (attempt(interpreter.set_tensor, 0, each), interpreter.invoke(), interpreter.get_tensor(3))
        for each in values
    ]


@program(runs=1)
def every_kind_of_index(rt):
    interpreter = rt.new()
    rt.use(interpreter)
    indices = [0, 3, np.int32(3), True, 4000, 1 << 40, 1 << 70, 3.0, "3", None]
    return [
        *(attempt(interpreter.get_tensor, each) for each in indices if each is not True),
        *(attempt(interpreter.get_tensor, 3, each) for each in (0, False, 1, None)),
        *(attempt(interpreter.set_tensor, each, X) for each in indices if each is not True),
        attempt(interpreter.get_tensor, subgraph_index=0, tensor_index=3),
        attempt(interpreter.set_tensor, value=X, tensor_index=0),
        attempt(interpreter.set_tensor, 0),
        attempt(interpreter.get_tensor),
        attempt(interpreter.get_tensor, 3, tensor_index=3),
    ]


@program(runs=4)
def calls_in_the_wrong_order(rt):
    interpreter, rows = rt.new(), np.tile(X, (3, 1))

    def step(value):
        calls = (
            (interpreter.set_tensor, 0, value),
            (interpreter.invoke,),
            (interpreter.get_tensor, 3),
        )
        return [attempt(*call) for call in calls]

    results = step(X)[:2]
    interpreter.allocate_tensors()
    results += step(X)
    interpreter.resize_tensor_input(0, rows.shape)
    results += step(rows)[:2]
    interpreter.allocate_tensors()
    return results, attempt(interpreter.set_tensor, 0, X), step(rows)


@program(runs=2)
def an_output_is_a_copy(rt):
    interpreter = rt.new()
    first = rt.use(interpreter)
    interpreter.set_tensor(0, 2 * X)
    interpreter.invoke()
    second = interpreter.get_tensor(3)
    second += 1
    return first, second, interpreter.get_tensor(3)


@program(runs=3)
def a_view_is_held(rt):
    interpreter = _allocated(rt)
    view = interpreter.tensor(0)()
    view[...] = X
    results = [interpreter.set_tensor(0, view), attempt(interpreter.invoke)]
    interpreter._safe_to_run = lambda: print("asked") or True
    results += [interpreter.invoke(), interpreter.get_tensor(3)]
    del view
    return results, interpreter.invoke()


@program(runs=6)
def other_kinds_of_model(rt):
    results = []
    for name in ("scalar", "strings", "quantised", "lookup", "branch", "loop"):
        interpreter = _allocated(rt, name)
        for entry in interpreter.get_input_details():
            dtype = "S1" if entry["dtype"] is np.bytes_ else entry["dtype"]
            results.append(interpreter.set_tensor(entry["index"], np.ones(entry["shape"], dtype)))
        results.append(interpreter.invoke())
        results += [interpreter.get_tensor(e["index"]) for e in interpreter.get_output_details()]
    return results


@program(runs=4)
def signature_runners(rt):
    interpreter = rt.new(model=rt.models.signatures())
    runner, own = (
        interpreter.get_signature_runner("add"),
        rt.module.SignatureRunner(interpreter, "sub"),
    )
    results = [type(runner), sorted(vars(runner)), attempt(runner, left=X), attempt(runner, X)]
    return results, runner(left=X, right=X), own(left=X, right=2 * X)


@program(runs=2)
def the_programs_own_delegates(rt):
    results, library = [], delegates.DelegateLibrary(Path.cwd())
    for kind in (list, tuple):
        given = kind([rt.module.load_delegate(library.path, delegates.options())])
        interpreter = rt.cls(None, rt.model, given)
        results += [interpreter._delegates is given, len(given), rt.use(interpreter)]
    return results


@program(runs=1, starts_late=True)
def a_wrapper_of_init_puts_off_the_loading(rt, start):
    init = rt.cls.__init__
    rt.cls.__init__ = lambda self, *arguments: setattr(self, "arguments", arguments)
    start()
    given = [
        rt.module.load_delegate(delegates.DelegateLibrary(Path.cwd()).path, delegates.options())
    ]
    interpreter = rt.cls(None, rt.model, given)
    init(interpreter, *interpreter.arguments)
    return rt.use(interpreter), interpreter._delegates is given
