# Holds opscope's state for other people's objects, without putting anything into those objects.

from sys import is_finalizing
from weakref import ref as weak_reference

cdef extern from "Python.h":
    int PyErr_CheckSignals() except -1
    int Py_AddPendingCall(int (*function)(void*) except -1, void* argument)


# A C variable, because Python clears a module's globals as it exits.
cdef object python_is_finalizing = is_finalizing


cdef int raise_held(void* held) except -1:
    error = <object>held
    Py_DECREF(error)
    raise error


# Calls Python code from a place where Python drops exceptions. Freeing a session takes long, so a
# signal has often arrived meanwhile. Its handler runs first, and what it raises is raised later.
cdef call_in_finalizer(function, argument):
    interruption = None
    try:
        PyErr_CheckSignals()
    except BaseException as error:
        interruption = error
    try:
        function(argument)
    finally:
        if interruption is not None:
            Py_INCREF(interruption)
            Py_AddPendingCall(raise_held, <PyObject*>interruption)


@cython.final
cdef class TableEntry:
    cdef ObjectTable table
    cdef object address, reference, value

    # Called when the key is freed. It is compiled, because Python would run signal handlers inside
    # a callback that is written in Python, and would drop the exceptions that they raise.
    def __call__(self, reference):
        cdef ObjectTable table = self.table
        table.last_key = NULL
        del table.entries[self.address]
        self.reference = None
        Py_DECREF(self)
        if table.on_free is not None and not python_is_finalizing():
            call_in_finalizer(table.on_free, self.value)


@cython.final
cdef class ObjectTable:
    """Like a WeakKeyDictionary, but it goes by identity and never calls a key's own methods."""

    cdef dict entries  # By the key's address, oldest first.
    cdef public object on_free
    # The latest lookup that succeeded. The entry keeps both objects valid.
    cdef PyObject* last_key
    cdef PyObject* last_value

    def __cinit__(self):
        self.entries = {}

    def __len__(self):
        return len(self.entries)

    def __setitem__(self, key, value):
        address = <uintptr_t><PyObject*>key
        cdef TableEntry entry = self.entries.get(address)
        if entry is None:
            entry = TableEntry.__new__(TableEntry)
            entry.table, entry.address = self, address
            entry.reference = weak_reference(key, entry)
            self.entries[address] = entry
            # The value must outlive the key, even if Python frees the table first when it exits.
            Py_INCREF(entry)
        self.last_key = NULL
        entry.value = value

    cpdef get(self, key):
        if <PyObject*>key != self.last_key:
            entry = self.entries.get(<uintptr_t><PyObject*>key)
            if entry is None:
                return None
            self.last_key, self.last_value = <PyObject*>key, <PyObject*>(<TableEntry>entry).value
        return <object>self.last_value

    def keys(self):
        found = [(<TableEntry>entry).reference for entry in list(self.entries.values())]
        found = [reference() for reference in found if reference is not None]
        return [key for key in found if key is not None]
