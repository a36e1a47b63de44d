"""Programs that use ONNX Runtime in the usual ways and in odd ones."""

import collections
import queue
import types

import numpy as np

from tests.differential import attempt, program
from tests.differential.runtimes import X

CPU = "CPUExecutionProvider"


class _Array(np.ndarray):
    pass


def _options(rt, *, parallel):
    options = rt.module.C.SessionOptions()
    options.intra_op_num_threads = 2
    if parallel:
        options.execution_mode = rt.module.C.ExecutionMode.ORT_PARALLEL
    return options


def _calls(rt, session):
    feed, value = {"x": X}, rt.module.OrtValue.ortvalue_from_numpy(X)
    stopped = rt.module.C.RunOptions()
    stopped.terminate = True
    names = [None, [], (), ["y"], ("y",), ["y", "y"], "y", ["absent"], [1], [b"y"], 0, {"y"}]
    feeds = [
        *({}, None, {"z": X}, {"x": X, "z": X}, {"x": X, 1: X}, {"x": None}, {"x": value}),
        *(collections.OrderedDict(feed), types.MappingProxyType(feed), list(feed.items())),
        *({"x": each} for each in (X.tolist(), X.view(_Array), X[:, ::-1], X[:0], X[0], X.T)),
        *({"x": X.astype(dtype)} for dtype in (np.float64, ">f4", object)),
    ]
    return [
        *(attempt(session.run, each, feed) for each in names),
        *(attempt(session.run, None, each) for each in feeds),
        *(attempt(session.run, None, feed, each) for each in (None, stopped, "options")),
        attempt(session.run, input_feed=feed, output_names=["y"]),
        attempt(session.run, None, run_options=None, input_feed=feed),
        attempt(session.run, None),
        attempt(session.run, None, feed, None, None),
        attempt(session.run, None, feed, output_names=None),
        attempt(session.run, None, feed, colour=1),
    ]


@program(runs=40)
def every_kind_of_argument(rt):
    return _calls(rt, rt.new())


@program(runs=40)
def every_kind_of_argument_in_parallel_mode(rt):
    return _calls(rt, rt.cls(rt.model, _options(rt, parallel=True)))


@program(runs=8)
def other_kinds_of_model(rt):
    def run(name, feed):
        return attempt(rt.new(model=getattr(rt.models, name)()).run, None, feed)

    def first_input(name):
        return rt.new(model=getattr(rt.models, name)()).get_inputs()[0].name

    return [
        run("optional_input", {"x": X[0]}),
        run("optional_input", {}),
        run("overridable_initializer", {"x": X[0]}),
        run("lookup", {"indices": np.int64([9])}),
        run("strings", {first_input("strings"): np.array(["a", "é"], object)}),
        run("scalar", {first_input("scalar"): np.array(2, np.float32)}),
        run("sequence", {first_input("sequence"): [X[0], X[0]]}),
        run("zipmap", {first_input("zipmap"): X[:, :2]}),
    ]


@program(runs=3)
def the_list_of_outputs_is_changed(rt):
    session = rt.new(model=rt.models.two_inputs())
    shapes = {
        x.name: [n if isinstance(n, int) else 2 for n in x.shape] for x in session.get_inputs()
    }
    feed = {name: np.ones(shape, np.float32) for name, shape in shapes.items()}
    results = [attempt(session.run, None, feed)]
    session.get_outputs().append(session.get_outputs()[0])
    results.append(attempt(session.run, None, feed))
    session.get_outputs()[:] = session.get_inputs()[:1]
    return results, attempt(session.run, None, feed)


@program(runs=2)
def the_runtimes_checks_are_replaced(rt):
    class Theirs(rt.cls):
        def _validate_input(self, names):
            print("subclass", names)

    session = rt.new()
    session._validate_input = print
    return rt.use(rt.new(Theirs)), rt.use(session)


@program(runs=1)
def the_inner_session_is_replaced(rt):
    class Spy:
        def __init__(self, inner):
            self.inner = inner

        def __getattr__(self, name):
            return getattr(self.inner, name)

        def run(self, *arguments):
            print(arguments)
            return self.inner.run(*arguments)

    session = rt.new()
    session._sess = Spy(session._sess)
    return rt.use(session)


@program(runs=6)
def a_provider_fails(rt):
    extension, results = rt.module.C, []
    run = extension.InferenceSession.run

    def failing(inner, *arguments):
        print("attempt")
        if failures:
            raise extension.EPFail(failures.pop())
        return run(inner, *arguments)

    rt.new()  # The self-check's sessions are of the same C++ class, and must not take a failure.
    extension.InferenceSession.run = failing
    for failures, may_fall_back in (["once"], True), (["again", "once"], True), (["once"], False):
        session = rt.new()
        if not may_fall_back:
            session.disable_fallback()
        results += [
            attempt(rt.use, session),
            failures[:],
            session._enable_fallback,
            rt.use(session),
        ]
    return results


@program(runs=3)
def providers_are_set(rt):
    session = rt.new()
    results = [rt.use(session), session.set_providers([CPU]), rt.use(session)]
    return results, attempt(session.set_providers, [7]), attempt(rt.use, session)


@program(runs=4)
def a_binding(rt):
    session = rt.new()
    binding = session.io_binding()
    results = [type(binding), sorted(vars(binding)), attempt(binding.bind_cpu_input, "z", X)]
    for bind in (
        lambda: binding.bind_cpu_input(name="x", arr_on_cpu=X),
        lambda: binding.bind_input("x", "cpu", 0, np.float32, X.shape, X.ctypes.data),
        lambda: binding.bind_ortvalue_input("x", rt.module.OrtValue.ortvalue_from_numpy(X)),
    ):
        results += [bind(), binding.bind_output("y"), session.run_with_iobinding(binding)]
        results.append(binding.copy_outputs_to_cpu())
    return results, attempt(session.run_with_iobinding, None)


@program(runs=2)
def a_run_in_the_background(rt):
    session, answers = rt.cls(rt.model, _options(rt, parallel=False)), queue.Queue()
    feed = {"x": X}
    started = session.run_async(
        None, feed, user_data="data", callback=lambda *all: answers.put(all)
    )
    return started, answers.get(), attempt(session.run_async, None, {}, print, None)
