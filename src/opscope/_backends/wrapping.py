"""Records the objects of a runtime's own classes, for `patch` and for the drop-in classes.

A backend's dropin.py has a `Plan`, which says what to do around each method. `InPlace` puts those
methods into the runtime's classes, and `Subclasses` puts them into subclasses. Either way, nothing
is stored in the objects. A call starts at `call_method`, in _binding/methods.pxi.
"""

import gc
import inspect
from collections.abc import Callable, Iterator, Mapping
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from opscope import _native
from opscope._capture.capture import Capture
from opscope._capture.settings import Recording, Settings, resolve
from opscope._errors import NotRecordedError

if TYPE_CHECKING:
    from opscope._api.profile import Profile

_WRAPPER_DEPTH = 4


class Unrecorded:
    """Marks opscope's own subclasses of a runtime's class, which `patch` must leave alone."""


class Wrapper(NamedTuple):
    """What to do in place of one method, for an object that is recorded."""

    # It is given the object's state and the call. Without a handler, the call is simply made.
    handler: Callable[[Any, _native.Call], Any] | None = None
    # A shortcut does the work of the runtime's Python code, so it is right only for code that we
    # know. The method and its `helpers` may use no global or attribute other than `known_names`.
    shortcut: int = _native.Shortcut.NONE
    parameters: str = ""
    helpers: str = ""
    known_names: str = ""


class WrappedClass(NamedTuple):
    name: str
    inner_name: str | None  # The attribute that holds the runtime's C++ object.
    methods: Mapping[str, Wrapper]


class Plan(NamedTuple):
    # Makes the call of a constructor, adds the new object to the table, and returns the result.
    create: Callable[[_native.Call, Settings], Any]
    classes: tuple[WrappedClass, ...]
    # The methods that create an object of the first class. They may be class methods.
    constructors: tuple[str, ...] = ("__init__",)


class Wrapping:
    """The recorded objects of one import of a runtime."""

    def __init__(self, module: ModuleType, plan: Plan) -> None:
        self.module, self._plan = module, plan
        self._classes = [(getattr(module, each.name), each) for each in plan.classes]
        self.stock: Any = self._classes[0][0]
        self.objects = _native.ObjectTable()

    def add(self, owner: object, inner: object, state: object) -> None:
        self.objects[owner] = state
        if type(inner).__weakrefoffset__:
            self.objects[inner] = state

    def adopt(self, part: Any) -> Any:
        """Give the recording methods to a binding or a runner that the runtime has just made."""
        return part

    def _members(self) -> "dict[str, _Member]":
        def profile(self: object, since: int | None = None) -> "Profile":
            """Return a snapshot of what has been recorded. Recording continues.

            If `since` is a run's id, the profile's `runs` holds only the runs after that run.
            """
            return capture_of(self, "profile").profile(since)

        def capture_of(owner: object, member: str) -> Capture:
            inner = getattr(owner, self._plan.classes[0].inner_name or "", None)
            state = self.objects.get(inner) or self.objects.get(owner)
            if state is None or state.attachment is None:
                raise NotRecordedError(
                    f"{type(owner).__name__!r} object has no attribute {member!r}, "
                    "because it is not recorded"
                )
            capture: Capture = state.attachment.capture
            return capture

        return {
            "profile": _Member("profile", capture_of, profile),
            "recorder": _Member("recorder", capture_of, None),
        }

    def _method(self, cls: type, home: type, name: str, plan: WrappedClass) -> Any:
        """Return a method for `home`, which is `cls`, a base of it, or a new subclass of it."""
        wrapper, stock = plan.methods[name], _native.unwrapped(_defined(cls, name))
        helpers = {each: _defined(cls, each) for each in wrapper.helpers.split()}
        helpers = {each: helper for each, helper in helpers.items() if helper is not None}
        known = {*wrapper.known_names.split(), *helpers}
        is_known = all(
            self._is_runtimes_own(function) and known.issuperset(function.__code__.co_names)
            for function in (stock, *helpers.values())
        ) and _parameters_of(stock) == ["self", *wrapper.parameters.split()]
        return _native.new_method(
            self,
            home,
            name,
            stock,
            wrapper.handler,
            self.objects,
            plan.inner_name,
            wrapper.shortcut if is_known else _native.Shortcut.NONE,
            tuple(helpers.items()),
            overrides=home not in cls.__mro__,
        )

    def _is_runtimes_own(self, function: Any) -> bool:
        return type(function) is FunctionType and function.__globals__ is vars(self.module)


def _parameters_of(function: FunctionType) -> list[str]:
    code = function.__code__
    return list(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])


def _holds(wrapper: object, method: object) -> bool:
    """Whether `method` is in the wrapper's closure, attributes or globals, or close to them."""
    seen, level = {id(wrapper)}, [wrapper]
    for _ in range(_WRAPPER_DEPTH):
        # Not through a class, because the runtime's own class has the method too.
        parts = gc.get_referents(*(x for x in level if not issubclass(type(x), type | ModuleType)))
        level = list({id(part): part for part in parts if id(part) not in seen}.values())
        seen.update(map(id, level))
    return id(method) in seen


def _home_of(cls: type, name: str) -> type | None:
    return next((each for each in cls.__mro__ if name in vars(each)), None)


def _function_of(found: Any) -> Any:
    return found.__func__ if isinstance(found, classmethod) else found


def _like(found: Any, function: Any) -> Any:
    """Make `function` a class method if `found` is one."""
    return classmethod(function) if isinstance(found, classmethod) else function


def _defined(cls: type, name: str) -> Any:
    home = _home_of(cls, name)
    return None if home is None else vars(home)[name]


class _Member:
    """`.profile` or `.recorder`. It gives way to any other attribute of that name."""

    def __init__(
        self, name: str, capture_of: Callable[[object, str], Capture], function: Any
    ) -> None:
        self._name, self._capture_of, self._function = name, capture_of, function

    def __get__(self, owner: object, cls: type) -> Any:
        # Only the classes after ours. An earlier class gets here through `super()`.
        at = next(
            (at for at, each in enumerate(cls.__mro__) if vars(each).get(self._name) is self), 0
        )
        for each in cls.__mro__[at:]:
            theirs = vars(each).get(self._name, self)
            if not isinstance(theirs, _Member):
                get = getattr(type(theirs), "__get__", None)
                return theirs if get is None else get(theirs, owner, cls)
        if owner is None:
            return self._function or self
        capture = self._capture_of(owner, self._name)
        return self._function.__get__(owner) if self._function else capture.controls


class InPlace(Wrapping):
    """Records objects that keep the runtime's own class, by replacing the methods of that class."""

    def __init__(self, module: ModuleType, plan: Plan) -> None:
        super().__init__(module, plan)
        self._is_on = False
        self._recording: Recording | None = None
        # For each wrapped method: our method, and what the class had when we last looked. The two
        # differ if another library has wrapped ours.
        self._wrapped: dict[tuple[type, str], tuple[object, object]] = {}

    def start(self, recording: Recording | None) -> None:
        self._recording, self._is_on, self.objects.on_free = recording, True, None
        for name in self._plan.constructors:
            if home := self._home_to_wrap(self.stock, name):
                found = vars(home)[name]
                stock = _native.unwrapped(_function_of(found))
                method = _native.new_method(self, home, name, stock, self._create, None)
                self._put(self.stock, home, name, _like(found, method))
        self._wrap_methods()

    def stop(self) -> None:
        """Record no new objects. The methods stay wrapped until the last recorded one is freed."""
        self._is_on = False
        for name in self._plan.constructors:
            self._restore(self.stock, name)
        self.objects.on_free = self._restore_if_unused
        self._restore_if_unused()

    def _create(self, state: None, call: _native.Call) -> Any:
        cls = call.owner if issubclass(type(call.owner), type) else type(call.owner)
        if not self._is_on or issubclass(cls, Unrecorded):
            return call()
        made = self._plan.create(call, resolve(call.keywords.pop("recording", self._recording)))
        # Another library may have replaced our methods, as it wrapped or unwrapped its own.
        self._wrap_methods()
        return made

    def _methods(self) -> Iterator[tuple[type, str, WrappedClass]]:
        return ((cls, name, plan) for cls, plan in self._classes for name in plan.methods)

    def _wrap_methods(self) -> None:
        for cls, name, plan in self._methods():
            if home := self._home_to_wrap(cls, name):
                self._put(cls, home, name, self._method(cls, home, name, plan))
        if any(_home_of(self.stock, name) is None for name in ("profile", "recorder")):
            for name, member in self._members().items():
                if _home_of(self.stock, name) is None:
                    setattr(self.stock.__mro__[-2], name, member)

    def _home_to_wrap(self, cls: type, name: str) -> type | None:
        """Return the class that defines this method, unless the method should be left as it is."""
        found = _defined(cls, name)
        ours, known = self._wrapped.get((cls, name), (None, None))
        if found is known or not hasattr(type(found), "__get__"):  # A mock is no method.
            return None
        if ours is not None and (found is ours or _holds(found, ours)):
            self._wrapped[cls, name] = ours, found
            return None
        return _home_of(cls, name)

    def _put(self, cls: type, home: type, name: str, method: object) -> None:
        self._restore(cls, name, even_if_held=True)
        self._wrapped[cls, name] = method, method
        setattr(home, name, method)

    def _restore(self, cls: type, name: str, *, even_if_held: bool = False) -> None:
        """If another library has wrapped our method, ours stays inside that wrapper."""
        ours, _ = self._wrapped.get((cls, name), (None, None))
        if ours is None or not (even_if_held or _defined(cls, name) is ours):
            return
        # Whoever still holds it must not record a run that our next method also records.
        _native.retire(_function_of(ours))
        self._wrapped.pop((cls, name), None)
        for each in cls.__mro__:
            if vars(each).get(name) is ours:
                setattr(each, name, _like(ours, _native.unwrapped(_function_of(ours))))

    def _restore_if_unused(self, freed: object = None) -> None:
        if len(self.objects) == 0:
            for cls, name, _ in self._methods():
                self._restore(cls, name)
            for name in ("profile", "recorder"):
                if isinstance(_defined(self.stock, name), _Member):
                    delattr(_home_of(self.stock, name), name)


class Subclasses(Wrapping):
    """Records the objects of new subclasses, and leaves the runtime's classes as they are."""

    def __init__(self, module: ModuleType, plan: Plan, public_module: str) -> None:
        super().__init__(module, plan)
        self._subclasses: dict[type, Any] = {}
        for cls, each in self._classes:
            names = {"__module__": public_module, "__doc__": cls.__doc__}
            made = self._subclasses[cls] = type(each.name, (Unrecorded, cls), names)
            for name in each.methods:
                if _home_of(cls, name):  # An older runtime may lack it.
                    setattr(made, name, self._method(cls, made, name, each))
        self.recorded_class = self._subclasses[self.stock]
        constructors = {name: self._new_constructor(name) for name in plan.constructors}
        for name, member in (self._members() | constructors).items():
            setattr(self.recorded_class, name, member)

    def adopt(self, part: Any) -> Any:
        if type(part) in self._subclasses:
            part.__class__ = self._subclasses[type(part)]
        return part

    def _new_constructor(self, name: str) -> Any:
        # This only gives the method a signature of its own, which has `recording`.
        def shown(*args: Any, **kwargs: Any) -> None:
            raise TypeError(f"{name}() needs an object to initialise")

        found = _defined(self.stock, name)
        signature = inspect.signature(_function_of(found))
        recording = inspect.Parameter("recording", inspect.Parameter.KEYWORD_ONLY, default=None)
        parameters = sorted([*signature.parameters.values(), recording], key=lambda p: p.kind)
        vars(shown)["__signature__"] = signature.replace(parameters=parameters)
        shown.__name__, shown.__qualname__ = name, f"{self.stock.__name__}.{name}"
        shown.__doc__ = _function_of(found).__doc__
        method = _native.new_method(
            self, self.recorded_class, name, shown, self._create, None, overrides=True
        )
        return _like(found, method)

    def _create(self, state: None, call: _native.Call) -> Any:
        return self._plan.create(call, resolve(call.keywords.pop("recording", None)))
