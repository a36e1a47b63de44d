# The methods that record a runtime's own objects, under `patch` and in the drop-in classes.
# _backends/wrapping.py creates them. Start reading at `call_method`.

from types import FunctionType

cdef extern from "Python.h":
    """
    // Lets Python call the objects of `type` as cheaply as a function: with no bound method and no
    // tuple of arguments. Cython has no syntax for this.
    static void opscope_use_vectorcall(PyObject* type_object, Py_ssize_t offset) {
      PyTypeObject* type = reinterpret_cast<PyTypeObject*>(type_object);
      type->tp_vectorcall_offset = offset;
      type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR;
      PyType_Modified(type);
    }
    """
    void opscope_use_vectorcall(object type, Py_ssize_t offset)
    object PyObject_Vectorcall(object function, PyObject** args, size_t count, PyObject* keywords)
    object PyVectorcall_Call(object function, tuple args, dict keywords)
    Py_ssize_t PyVectorcall_NARGS(size_t count)
    object PyObject_GenericGetAttr(object owner, object name)
    object PyMethod_New(object function, object owner)
    bint PyMethod_Check(object)
    PyObject* PyMethod_GET_FUNCTION(object)
    PyObject* PyFunction_GET_DEFAULTS(object)
    Py_ssize_t Py_REFCNT(object)
    object PyObject_Call(object function, object args, PyObject* keywords)
    long PyLong_AsLongAndOverflow(object, int* overflow)


cdef enum:
    MAX_PARAMETERS = 3

cpdef enum Shortcut:
    NONE
    RUN
    SET_TENSOR
    GET_TENSOR

cdef object DECLINED = object()
cdef frozenset OWN_ATTRIBUTES = frozenset(("__call__", "__get__", "__reduce__", "__reduce_ex__"))


cdef class RecordedObject:
    """What opscope keeps for one session or interpreter. shortcuts.pxi has the subclasses."""

    cdef public object attachment

    # Does what the runtime's method would do with these arguments, without running Python code.
    # For anything unusual it does nothing, and returns DECLINED.
    cdef shortcut(self, Method method, owner, first, second, third):
        return DECLINED


@cython.final
cdef class Call:
    """A call of a runtime's method that has not been made yet. Calling this object makes it."""

    cdef readonly object wrapping, owner
    cdef readonly dict keywords
    cdef list arguments
    cdef object function

    def __call__(self):
        return self.function(*self.arguments, **self.keywords)

    def get(self, Py_ssize_t position, name):
        return self.arguments[position] if position < len(self.arguments) else self.keywords.get(name)

    def set(self, Py_ssize_t position, name, value):
        if position < len(self.arguments):
            self.arguments[position] = value
        else:
            self.keywords[name] = value


@cython.final
cdef class Method:
    """Stands in a class in place of a runtime's function, and has that function's attributes."""

    cdef object __weakref__
    cdef void* vectorcall
    cdef ObjectTable objects  # If None, every call goes to the handler.
    cdef object inner_name, stock
    cdef Shortcut shortcut
    cdef bint overrides  # It is in a subclass, so it calls the next class's method and not `stock`.
    cdef bint is_function
    cdef Py_ssize_t parameter_count, helper_count  # Reading a tuple's size would be a cache miss.
    cdef tuple parameters, helpers  # `helpers` has names and functions, in turn.
    cdef object handler, wrapping, home, name

    def __cinit__(self):
        self.vectorcall = <void*>call_method

    def __call__(self, *args, **keywords):
        return PyVectorcall_Call(self, args, keywords)

    def __get__(self, owner, kind):
        return self if owner is None else PyMethod_New(self, owner)

    def __getattribute__(self, name):
        if name in OWN_ATTRIBUTES:
            return PyObject_GenericGetAttr(self, name)
        return getattr(self.stock, name)

    def __setattr__(self, name, value):
        setattr(self.stock, name, value)

    def __delattr__(self, name):
        delattr(self.stock, name)

    def __repr__(self):
        return repr(self.stock)

    def __reduce_ex__(self, protocol):
        return getattr, (self.home, self.name)

    cdef bound_to(self, owner):
        if self.overrides:
            return getattr(super(self.home, owner), self.name)
        if self.is_function:
            return PyMethod_New(self.stock, owner)
        return self.stock.__get__(owner, type(owner))

    # Whether a call would run only the runtime's own code, so that the shortcut may replace it.
    cdef inline bint is_plain(self, owner) except -1:
        if self.overrides and not is_bound(self.bound_to(owner), self.stock):
            return False
        cdef Py_ssize_t at
        for at in range(self.helper_count):
            helper = getattr(owner, <object>PyTuple_GET_ITEM(self.helpers, 2 * at))
            if not is_bound(helper, <object>PyTuple_GET_ITEM(self.helpers, 2 * at + 1)):
                return False
        return True

    # Puts a call's arguments in the order of the parameters. Returns False if they do not fit.
    cdef inline bint order(
        self, PyObject** args, Py_ssize_t count, PyObject* keywords, PyObject** values
    ) except -1:
        cdef Py_ssize_t at, place, size = self.parameter_count
        if count > size:
            return False
        for at in range(MAX_PARAMETERS):
            values[at] = args[at] if at < count else <PyObject*>None
        for at in range(count, size):
            values[at] = NULL
        for at in range(len(<tuple>keywords) if keywords else 0):
            for place in range(count, size):
                if self.parameters[place] == (<tuple>keywords)[at]:
                    values[place] = args[count + at]
                    break
            else:
                return False
        cdef PyObject* defaults
        for at in range(count, size):
            if not values[at]:
                defaults = PyFunction_GET_DEFAULTS(self.stock)
                if not defaults or size - at > len(<tuple>defaults):
                    return False
                values[at] = PyTuple_GET_ITEM(<tuple>defaults, len(<tuple>defaults) - size + at)
        return True


cdef inline bint is_bound(bound, function) noexcept:
    if not PyMethod_Check(bound):
        return False
    found = <object>PyMethod_GET_FUNCTION(bound)
    if type(found) is Method and not (<Method>found).overrides:
        found = (<Method>found).stock
    return found is function


# Every call of a Method starts here. It ends in one of three places: the object's shortcut, the
# method's handler in Python, or the runtime's function if the object is not recorded.
cdef object call_method(Method method, PyObject** args, size_t flags, PyObject* keywords):
    cdef Py_ssize_t count = PyVectorcall_NARGS(flags) - 1
    cdef PyObject* values[MAX_PARAMETERS]
    if count < 0:
        return PyObject_Vectorcall(method.stock, args, flags, keywords)
    owner, state = <object>args[0], None
    if method.objects is not None:
        # The state belongs to the runtime's C++ object, so a copy of `owner` shares it.
        if method.inner_name is not None:
            state = method.objects.get(getattr(owner, method.inner_name, None))
        if state is None:
            state = method.objects.get(owner)
        elif method.shortcut and method.order(args + 1, count, keywords, values):
            if method.is_plain(owner):
                result = (<RecordedObject>state).shortcut(
                    method, owner, <object>values[0], <object>values[1], <object>values[2]
                )
                if result is not DECLINED:
                    return result
        if state is None or method.handler is None:
            if method.is_function and not method.overrides:
                return PyObject_Vectorcall(method.stock, args, flags, keywords)
            return PyObject_Vectorcall(method.bound_to(owner), args + 1, count, keywords)

    cdef Call call = Call.__new__(Call)
    cdef Py_ssize_t at
    call.wrapping, call.owner, call.function = method.wrapping, owner, method.bound_to(owner)
    call.arguments = [<object>args[1 + at] for at in range(count)]
    call.keywords = {}
    for at in range(len(<tuple>keywords) if keywords else 0):
        call.keywords[(<tuple>keywords)[at]] = <object>args[1 + count + at]
    return method.handler(state, call)


# These three are not methods, because a Method shows only its function's attributes.

def new_method(
    wrapping, home, name, stock, handler, ObjectTable objects, inner_name=None,
    Shortcut shortcut=NONE, tuple helpers=(), bint overrides=False,
):
    cdef Method method = Method.__new__(Method)
    method.wrapping, method.home, method.name, method.stock = wrapping, home, name, stock
    method.handler, method.objects, method.inner_name = handler, objects, inner_name
    method.overrides, method.is_function = overrides, type(stock) is FunctionType
    if shortcut and method.is_function and stock.__code__.co_argcount <= 1 + MAX_PARAMETERS:
        method.shortcut, method.helpers = shortcut, sum(helpers, ())
        method.parameters = stock.__code__.co_varnames[1 : stock.__code__.co_argcount]
        method.parameter_count, method.helper_count = len(method.parameters), len(helpers)
    return method


def retire(Method method not None):
    method.objects, method.handler = ObjectTable(), None


def unwrapped(function):
    return (<Method>function).stock if type(function) is Method else function


cdef Method any_method = Method.__new__(Method)
opscope_use_vectorcall(Method, <char*>&any_method.vectorcall - <char*><PyObject*>any_method)
