"""Programs that treat a runtime's class as any Python class may be treated."""

import copy
import copyreg
import functools
import gc
import inspect
import os
import pickle
import signal
import sys
import threading
import weakref
from pathlib import Path
from unittest import mock

from tests.differential import attempt, program
from tests.differential.runtimes import runtime_named


@program(runs=1)
def the_class_and_the_attributes(rt):
    made = rt.new()
    result = rt.use(made)
    kinds = {name: type(value).__name__ for name, value in vars(made).items()}
    classes = type(made) is rt.cls, made.__class__ is rt.cls, rt.cls.__mro__
    return result, kinds, classes, rt.cls.__subclasses__(), repr(made), vars(made).get("_delegates")


@program(runs=0)
def the_methods_as_inspect_sees_them(rt):
    made = rt.new()
    return [
        [
            (name, str(inspect.signature(each)), each.__doc__, each.__qualname__, each.__module__),
            (repr(each), vars(each), inspect.getsource(each), inspect.iscoroutinefunction(each)),
            (inspect.ismethod(bound := getattr(made, name)), str(inspect.signature(bound))),
            (bound == getattr(made, name), hash(bound) == hash(getattr(made, name))),
            (pickle.loads(pickle.dumps(each)) is each, copy.deepcopy(each) is each),
        ]
        for name, each in inspect.getmembers(rt.cls, inspect.isfunction)
        if name != "profile" and inspect.ismethod(getattr(made, name))
    ]


@program(runs=1)
def a_keyword_of_init_subclass(rt):
    seen = []

    class Base(rt.cls):
        def __init_subclass__(cls, flavour="plain", **more):
            seen.append((cls.__name__, flavour))
            cls.flavour = flavour

    class Theirs(Base, flavour="spicy"):
        pass

    made = rt.new(Theirs)
    return rt.use(made), made.flavour, seen


@program(runs=1)
def a_metaclass_that_registers(rt):
    class Registering(type):
        names = ()

        def __init__(cls, name, *rest):
            Registering.names += (name,)

    class Theirs(rt.cls, metaclass=Registering):
        __slots__ = ("label",)

    return rt.use(rt.new(Theirs)), Registering.names


@program(runs=2)
def a_count_and_a_singleton_on_the_class(rt):
    class Theirs(rt.cls):
        count, latest = 0, None

        def __init__(self, **arguments):
            super().__init__(**arguments)
            type(self).count += 1
            self.__class__.latest = self

    first, second = rt.new(Theirs), rt.new(Theirs)
    return rt.use(first), rt.use(second), Theirs.count, Theirs.latest is second


@program(runs=1)
def super_with_the_objects_own_class(rt):
    def method(self, *arguments):
        return getattr(super(self.__class__, self), rt.method)(*arguments)

    return rt.use(rt.new(type("Theirs", (rt.cls,), {rt.method: method})))


@program(runs=1)
def the_base_class_called_by_name(rt):
    held = getattr(rt.cls, rt.method)

    def method(self, *arguments):
        return held(self, *arguments)

    return rt.use(rt.new(type("Theirs", (rt.cls,), {rt.method: method})))


@program(runs=1)
def a_local_subclass_is_freed(rt):
    def use():
        class Local(rt.cls):
            pass

        rt.use(rt.new(Local))
        return weakref.ref(Local)

    local = use()
    gc.collect()
    return local()


@program(runs=1)
def an_object_is_freed_without_the_collector(rt):
    gc.disable()
    made = rt.new()
    rt.use(made)
    counts = sys.getrefcount(made), sys.getrefcount(getattr(made, rt.inner))
    references = weakref.ref(made), weakref.ref(getattr(made, rt.inner))
    del made
    return counts, [reference() for reference in references]


@program(runs=1)
def an_object_in_a_cycle_runs_in_its_finalizer(rt):
    results = []

    class Theirs(rt.cls):
        def __del__(self):
            results.append(rt.use(self))

    made = rt.new(Theirs)
    made.cycle = made
    del made
    gc.collect()
    return results


@program(runs=2)
def objects_that_are_equal_and_have_no_hash(rt):
    class Theirs(rt.cls):
        def __eq__(self, other):
            print("compared")
            return True

        def __bool__(self):
            print("tested")
            return False

    return [rt.use(each) for each in (rt.new(Theirs), rt.new(Theirs))]


@program(runs=1)
def a_subclass_that_watches_its_attributes(rt):
    class Theirs(rt.cls):
        def __setattr__(self, name, value):
            print(name)
            super().__setattr__(name, value)

    return rt.use(rt.new(Theirs))


@program(runs=1)
def a_mixin_with_the_names_that_opscope_adds(rt):
    class Mixin:
        recorder = "their recorder"

        def profile(self):
            return "their profile"

    class Theirs(rt.cls, Mixin):
        pass

    made = rt.new(Theirs)
    return rt.use(made), made.profile(), made.recorder, Theirs.recorder


@program(runs=1)
def pickling_through_copyreg(rt):
    copyreg.pickle(rt.cls, lambda made: (functools.partial(rt.cls, **rt.arguments(rt.model)), ()))
    return rt.use(pickle.loads(pickle.dumps(rt.new())))


@program(runs=1)
def a_getstate_that_copies_the_dict(rt):
    global Saved

    class Saved(rt.cls):
        def __getstate__(self):
            their_own = ("_sess", "_sess_options", "_interpreter", "_metrics", "_model_meta")
            is_left_out = ("_meta", "_meminfos", "_epdevices", "_initializers", *their_own)
            return {k: v for k, v in self.__dict__.items() if not k.endswith(is_left_out)}

        def __setstate__(self, state):
            self.__init__(**rt.arguments(rt.model))
            self.restored = sorted(state)

    restored = pickle.loads(pickle.dumps(rt.new(Saved)))
    return rt.use(restored), restored.restored


@program(runs=0)
def pickling_is_refused(rt):
    return attempt(pickle.dumps, rt.new()), attempt(copy.deepcopy, rt.new())


@program(runs=1)
def a_shallow_copy_outlives_its_original(rt):
    made = copy.copy(rt.new())
    return rt.use(made)


@program(runs=2)
def init_is_called_again(rt):
    made = rt.new()
    first = rt.use(made)
    made.__init__(**rt.arguments(rt.model))
    return first, rt.use(made)


@program(runs=0)
def an_object_without_init(rt):
    return attempt(rt.use, rt.cls.__new__(rt.cls)), attempt(getattr(rt.cls, rt.method))


def _add_a_keyword(rt):
    inner = getattr(rt.cls, rt.method)

    @functools.wraps(inner)
    def traced(self, *arguments, span=None, **keywords):
        print("span", span, len(arguments), keywords)
        return inner(self, *arguments, **keywords)

    setattr(rt.cls, rt.method, traced)


@program(runs=2, starts_late=True)
def a_wrapper_with_a_keyword_from_before(rt, start):
    _add_a_keyword(rt)
    start()
    made = rt.new()
    return rt.use(made, span="a"), rt.use(made)


@program(runs=2)
def a_wrapper_with_a_keyword_from_after(rt):
    earlier = rt.new()
    _add_a_keyword(rt)
    return rt.use(earlier, span="a"), rt.use(rt.new(), span="b")


@program(runs=1, starts_late=True)
def a_wrapper_that_is_taken_away_again(rt, start):
    original = getattr(rt.cls, rt.method)
    _add_a_keyword(rt)
    start()
    setattr(rt.cls, rt.method, original)
    return rt.use(rt.new())


@program(runs=1, starts_late=True)
def a_wrapper_that_is_no_function(rt, start):
    inner = getattr(rt.cls, rt.method)

    def labelled(self, *arguments, label):
        print(label)
        return inner(self, *arguments)

    setattr(rt.cls, rt.method, functools.partialmethod(labelled, label="theirs"))
    start()
    return rt.use(rt.new())


@program(runs=1, starts_late=True)
def a_wrapper_of_init_sees_only_the_programs_calls(rt, start):
    inner = rt.cls.__init__

    def init(self, *arguments, tenant=None, **keywords):
        print(tenant, len(arguments), list(keywords))
        inner(self, *arguments, **keywords)

    rt.cls.__init__ = init
    start()
    return rt.use(rt.cls(**rt.arguments(rt.model), tenant="a"))


@program(runs=2)
def mocks(rt):
    made = rt.new()
    results = [rt.use(made)]
    with mock.patch.object(rt.cls, rt.method, autospec=True, return_value=7) as method:
        results += [attempt(getattr(made, rt.method), 1, 2, 3, 4), method.call_count]
    with mock.patch.object(made, rt.method, return_value=8):
        results.append(getattr(made, rt.method)())
    return results, rt.use(made)


@program(runs=0)
def arguments_that_do_not_fit(rt):
    method = getattr(rt.new(), rt.method)
    return attempt(rt.cls), attempt(rt.cls, *range(20)), attempt(rt.new, model="absent"), method


@program(runs=1)
def a_model_from_a_named_pipe(rt):
    os.mkfifo("model")
    if os.fork() == 0:
        attempt(Path("model").write_bytes, rt.model)
        os._exit(0)
    made = attempt(rt.new, model="model")
    os.wait()
    # TFLite maps its file, so it refuses a pipe.
    return rt.use(made) if isinstance(made, rt.cls) else (type(made), rt.use(rt.new()))


@program(runs=3)
def the_runtime_is_imported_again(rt):
    before, package = rt.new(), rt.module.__name__.partition(".")[0]
    # TensorFlow as a whole cannot be imported twice.
    again = rt.module.__name__ if package == "tensorflow" else package
    for name in [name for name in sys.modules if f"{name}.".startswith(f"{again}.")]:
        if not getattr(sys.modules[name], "__file__", "").endswith(".so") or rt.kind != "tflite":
            del sys.modules[name]
    second = runtime_named(rt.module.__name__)
    made = second.new()
    classes = second.cls is rt.cls, type(made) is second.cls, isinstance(made, rt.cls)
    return classes, second.use(made), rt.use(before), rt.use(rt.new())


@program(runs=1)
def the_process_as_a_whole(rt):
    rt.use(rt.new())
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    settings = sys.gettrace(), sys.getprofile(), gc.isenabled(), sys.getrecursionlimit()
    descriptors = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    return handlers, settings, threading.active_count(), descriptors, attempt(os.wait)


@program(runs=1)
def a_method_is_held_weakly(rt):
    made = rt.new()
    held = weakref.WeakMethod(getattr(made, rt.method))
    return held() == getattr(made, rt.method), rt.use(made)


@program(runs=2, starts_late=True)
def a_wrapper_that_holds_the_runtimes_own_function(rt, start):
    original = getattr(rt.cls, rt.method)
    start()
    earlier = rt.new()
    setattr(rt.cls, rt.method, lambda *arguments: print("theirs") or original(*arguments))
    return rt.use(rt.new()), rt.use(earlier)


@program(runs=1)
def a_wrapper_stays_the_method_of_the_class(rt):
    _add_a_keyword(rt)
    wrapper = getattr(rt.cls, rt.method)
    return rt.use(rt.new()), getattr(rt.cls, rt.method) is wrapper


@program(runs=1)
def a_wrapper_that_hides_what_it_wraps(rt):
    class Registry:
        original = staticmethod(getattr(rt.cls, rt.method))

    setattr(rt.cls, rt.method, lambda *arguments: Registry.original(*arguments))
    return rt.use(rt.new())
