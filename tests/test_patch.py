"""Each test has a process of its own, because `patch` depends on what has been imported."""

import importlib.metadata
import importlib.util
import sysconfig

import pytest

import opscope
from tests.support import ROOT, run_python

pytestmark = pytest.mark.needs("drop_in")

PRELUDE = """
    import functools, importlib, pickle, sys
    import opscope
    from tests.backends_under_test import *
    backend, module_name = BACKENDS[sys.argv[1]], sys.argv[2]
    model = backend.models.chain()

    def stock_class():
        module = importlib.import_module(module_name)
        return module.InferenceSession if backend is ONNX else module.Interpreter

    def create(cls):
        return cls(model) if backend is ONNX else cls(model_content=model)

    def use(session):
        if backend is ONNX:
            (y,) = session.run(None, {"x": X})
        else:
            session.allocate_tensors()
            session.set_tensor(session.get_input_details()[0]["index"], X)
            session.invoke()
            y = session.get_tensor(session.get_output_details()[0]["index"])
        assert y.tolist() == Y.tolist()
        return session

    def recorded():
        return [(p.latency.count, model_nodes(p.operators)) for p in opscope.profiles()]
"""


@pytest.fixture
def check(backend):
    package = next(name for name in backend.packages if importlib.util.find_spec(name))
    module = {"onnxruntime": package, "tensorflow": "tensorflow.lite.python.interpreter"}.get(
        package, f"{package}.interpreter"
    )

    def run(program):
        done = run_python(PRELUDE + program, backend.name, module)
        assert "not recorded" not in done.stderr

    return run


def test_before_the_runtime_is_imported(check):
    check("""
    opscope.patch()
    assert not set(backend.packages) & set(sys.modules)
    session = use(create(stock_class()))
    assert recorded() == [(1, CHAIN)]
    assert isinstance(session, stock_class()) and session.profile().capture == "native"
    """)


def test_after_others_hold_its_class_and_calling_twice_is_harmless(check):
    check("""
    held = stock_class()
    earlier = create(held)
    opscope.patch()
    opscope.patch(opscope.Recording(name="patched"))
    session = use(create(held))
    use(earlier)
    assert recorded() == [(1, CHAIN)]
    assert session.profile().model.name == "patched"
    """)


def test_unpatch_restores_the_class_once_its_sessions_have_stopped_recording(check):
    check("""
    def classes():
        members = vars(importlib.import_module(stock_class().__module__)).values()
        return [dict(vars(each)) for each in members if isinstance(each, type)]

    before, init, finders = classes(), stock_class().__init__, list(sys.meta_path)
    opscope.patch()
    opscope.patch()
    session = create(stock_class())
    opscope.unpatch()
    opscope.unpatch()
    assert stock_class().__init__ is init and sys.meta_path == finders
    plain = use(create(stock_class()))
    use(session).recorder.pause()
    use(session)
    assert recorded() == [(1, CHAIN)] and session.profile().latency.count == 1
    assert not hasattr(plain, "profile") and not hasattr(plain, "recorder")
    del session
    assert classes() == before
    opscope.patch()
    session = use(create(stock_class()))
    assert recorded() == [(1, CHAIN)]
    del session
    opscope.unpatch()
    assert classes() == before
    """)


def test_the_runtimes_own_class_takes_a_recording(check):
    check("""
    opscope.patch(opscope.Recording(name="patched"))
    session = create(functools.partial(stock_class(), recording=opscope.Recording(name="own")))
    assert type(session) is stock_class() and session.profile().model.name == "own"
    """)


def test_the_usual_calls_run_no_python(check):
    check("""
    def called(function):
        frames = []
        sys.setprofile(lambda frame, event, _: event == "call" and frames.append(frame))
        function()
        sys.setprofile(None)
        return [frame.f_code.co_name for frame in frames[1:]]

    def usual(session):
        if backend is ONNX:
            return lambda: (session.run(None, {"x": X}), session.run(["y"], input_feed={"x": X}))
        return lambda: (session.set_tensor(0, X), session.invoke(), session.get_tensor(3))

    assert called(usual(use(create(stock_class())))) != []
    dropin = opscope.onnxruntime.InferenceSession if backend is ONNX else opscope.tflite.Interpreter
    assert called(usual(use(create(dropin)))) == []
    opscope.patch()
    assert [called(usual(use(create(cls)))) for cls in (stock_class(), dropin)] == [[], []]
    """)


def test_a_users_subclass_keeps_its_methods_attributes_and_pickling(check):
    check("""
    class Theirs(stock_class()):
        def __init__(self, label="new"):
            super().__init__(model) if backend is ONNX else super().__init__(model_content=model)
            self.recorder = label

        def profile(self):
            return "their own"

        def __getstate__(self):
            return self.recorder

        def __setstate__(self, label):
            self.__init__(label)

    opscope.patch()
    session = use(Theirs("mine"))
    copy = use(use(pickle.loads(pickle.dumps(session))))
    assert isinstance(copy, Theirs) and (copy.recorder, copy.profile()) == ("mine", "their own")
    assert recorded() == [(1, CHAIN), (2, CHAIN)]
    """)


def test_our_own_sessions_are_recorded_once(check):
    check("""
    opscope.patch()
    session = backend.session()
    session.run(X)
    dropin = opscope.onnxruntime.InferenceSession if backend is ONNX else opscope.tflite.Interpreter
    other = use(use(create(dropin)))
    assert recorded() == [(1, CHAIN), (2, CHAIN)]
    del session
    assert recorded() == [(2, CHAIN)]
    """)


def test_the_runtimes_errors_pass_through(check):
    check("""
    def failure():
        try:
            create(stock_class())
        except Exception as error:
            return type(error), str(error)

    model = b"not a model"
    expected = failure()
    opscope.patch()
    assert expected and failure() == expected and recorded() == []
    """)


def test_patch_refuses_what_is_no_recording():
    with pytest.raises(opscope.OpscopeError, match=r"must be an opscope\.Recording"):
        opscope.patch("native")


def test_unpatch_leaves_another_librarys_wrapper_in_place(check):
    check("""
    opscope.patch()
    inner, calls = stock_class().__init__, []
    stock_class().__init__ = lambda *args, **kwargs: calls.append(inner(*args, **kwargs))
    opscope.unpatch()
    plain = use(create(stock_class()))
    assert len(calls) == 1 and recorded() == []
    opscope.patch()
    session = use(create(stock_class()))
    assert recorded() == [(1, CHAIN)]
    """)


def test_stand_ins_for_a_runtimes_module_or_class(check):
    check("""
    from unittest import mock
    held = stock_class()
    sys.modules.setdefault("tflite_runtime.interpreter", mock.Mock())
    sys.modules.setdefault("tensorflow.lite.python.interpreter", pickle)
    if backend is ONNX:
        sys.modules["onnxruntime"].InferenceSession = lambda model: held(model)
    opscope.patch()
    session = use(create(stock_class()))
    assert recorded() == [(1, CHAIN)]
    """)


def test_while_another_thread_imports_the_runtime(check):
    check("""
    import threading
    import opscope._patch
    inside, finish = threading.Event(), threading.Event()

    def hold(frame, event, argument):
        if frame.f_globals.get("__name__") in opscope._patch._TARGETS:
            sys.settrace(None)
            inside.set()
            finish.wait()

    threading.Thread(target=lambda: (sys.settrace(hold), stock_class())).start()
    inside.wait()
    threading.Timer(0.1, finish.set).start()
    opscope.patch()
    session = use(create(stock_class()))
    assert recorded() == [(1, CHAIN)]
    """)


def test_a_subclass_whose_methods_need_its_init_to_end(check):
    check("""
    class Theirs(stock_class()):
        def __init__(self):
            super().__init__(model) if backend is ONNX else super().__init__(model_content=model)
            self.ready = True

        def get_inputs(self):
            return self.ready and super().get_inputs()

    opscope.patch()
    session = use(Theirs())
    assert recorded() == [(1, CHAIN)]
    """)


def test_a_subclass_may_extend_profile(check):
    check("""
    opscope.patch()
    dropin = opscope.onnxruntime.InferenceSession if backend is ONNX else opscope.tflite.Interpreter
    for base in (dropin, stock_class()):
        class Theirs(base):
            def profile(self):
                super().recorder.resume()
                return super().profile().latency.count

        assert use(create(Theirs)).profile() == 1
    """)


def test_init_may_be_called_again_after_unpatch(check):
    check("""
    opscope.patch()
    session = create(stock_class())
    opscope.unpatch()
    create(session.__init__)
    use(session)
    """)


def test_a_method_that_was_saved_before_unpatch_does_not_count_a_run_twice(check):
    check("""
    name = "run" if backend is ONNX else "invoke"
    opscope.patch()
    saved = getattr(stock_class(), name)
    opscope.unpatch()
    setattr(stock_class(), name, lambda *arguments: saved(*arguments))
    opscope.patch()
    session = use(create(stock_class()))
    assert recorded() == [(1, CHAIN)]
    """)


@pytest.mark.parametrize("backend", ["tflite"], indirect=True)
def test_a_wrapper_of_init_that_allocates_hides_no_operator(check):
    check("""
    init = stock_class().__init__
    stock_class().__init__ = lambda self, **given: init(self, **given) or self.allocate_tensors()
    opscope.patch()
    session = use(create(stock_class()))
    assert recorded() == [(1, CHAIN)]
    """)


def test_a_signal_during_the_end_of_a_session_is_not_lost(check):
    check("""
    import _thread, signal, weakref

    def handler(number, frame):
        raise TimeoutError

    signal.signal(signal.SIGALRM, handler)
    opscope.patch()
    session = create(stock_class())
    opscope.unpatch()
    # The callback is a C function that marks the signal as arrived. It runs before ours.
    inner = session._sess if backend is ONNX else session._interpreter
    arrives = functools.partial(next, map(_thread.interrupt_main, [signal.SIGALRM]))
    reference = weakref.ref(inner, arrives)
    del inner
    try:
        del session
        for _ in range(1000):
            pass
    except TimeoutError:
        pass
    else:
        raise AssertionError("lost")
    """)


@pytest.mark.parametrize("backend", ["onnxruntime"], indirect=True)
def test_a_second_build_is_recorded_as_itself(check):
    other = ROOT / "build" / "second-onnxruntime"
    if not list(other.glob(f"onnxruntime/capi/*{sysconfig.get_config_var('EXT_SUFFIX')}")):
        pytest.skip("`make test` has not fetched a second build for this Python")
    if importlib.metadata.version("onnxruntime") < "1.32":
        pytest.skip("with an older build, the runtime itself may refuse a second one")
    check(f"""
    opscope.patch()
    import onnxruntime as first
    for name in [name for name in sys.modules if name.startswith("onnxruntime")]:
        del sys.modules[name]
    sys.path.insert(0, {str(other)!r})
    import onnxruntime as second
    del sys.path[0]
    assert first.__version__ != second.__version__
    for ort in (first, second, first):
        session = use(create(ort.InferenceSession))
        assert type(session._sess) is ort.capi._pybind_state.InferenceSession
        profile = session.profile()
        assert profile.environment["runtime_version"] == ort.__version__
        assert [x.shape for x in profile.operators[0].inputs] == [X.shape]
    """)
