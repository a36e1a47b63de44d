# cython: auto_pickle=False, wraparound=False
"""The Python binding of the C++ code in native/, and the fast path of every run.

_native.pyi declares its interface. To follow one run, start at SessionCore.run in session.pxi, or
at call_method in methods.pxi.
"""

cimport cython
cimport numpy as cnp
from cpython.contextvars cimport PyContextVar_Reset, PyContextVar_Set, get_value
from cpython.dict cimport PyDict_GetItemWithError
from cpython.list cimport PyList_GET_ITEM
from cpython.object cimport PyObject
from cpython.ref cimport Py_DECREF, Py_INCREF
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_GetItem
from cython.operator cimport dereference, preincrement
from libc.stdint cimport int32_t, int64_t, intptr_t, uint64_t, uintptr_t
from libc.string cimport memcpy, memmove
from libcpp cimport bool as cpp_bool
from libcpp.map cimport map as cpp_map
from libcpp.memory cimport make_shared, shared_ptr, unique_ptr
from libcpp.string cimport string
from libcpp.string_view cimport string_view
from libcpp.utility cimport move, pair
from libcpp.vector cimport vector

import os
from contextvars import ContextVar

import numpy as np

from opscope._errors import DamagedFileError
from opscope._interruptions import is_interruption, is_interruption_among_plugins
from opscope._tracing_switch import switch, writing_span

cnp.import_array()

include "constants.pxi"
include "snapshot.pxi"
include "settings.pxi"
include "machine.pxi"
include "recorder.pxi"
include "tracing.pxi"
include "session.pxi"
include "tensorrt.pxi"
include "tflite_runner.pxi"
include "tflite_micro_calls.pxi"
include "object_table.pxi"
include "methods.pxi"
include "shortcuts.pxi"
include "peak.pxi"
include "hooks.pxi"
