"""Loads a model as a trial, through the library's exported functions. The model is never run.

The wheel's own interpreter is not suitable for this. It reports errors and arena use only on
standard error, and it may crash in an arena that is too small.
"""

import bisect
import ctypes
import functools
from collections.abc import Iterable
from ctypes import c_char_p, c_int, c_size_t, c_void_p
from dataclasses import dataclass
from typing import Any

import numpy as np

from opscope._backends.tflite_micro.model import Graphs, Node
from opscope._backends.tflite_micro.runtime import exported
from opscope._errors import OpscopeError
from opscope._words import text_of

# The space reserved for a C++ object whose size is not exported. The largest such object takes 14
# kB.
_OBJECT_BYTES = 1 << 18

# Each function's symbol, result type and argument types. A mangled C++ name encodes the argument
# types, so a symbol that is found has the expected arguments.
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "make_resolver": ("_ZN6tflite17PythonOpsResolverC1Ev", None, c_void_p),
    "find_builtin": (
        "_ZNK6tflite5micro22MicroMutableOpResolverILj200EE6FindOpENS_15BuiltinOperatorE",
        *(c_void_p, c_void_p, c_int),
    ),
    "find_custom": (
        "_ZNK6tflite5micro22MicroMutableOpResolverILj200EE6FindOpEPKc",
        *(c_void_p, c_void_p, c_char_p),
    ),
    "make_allocator": (
        "_ZN6tflite5micro23RecordingMicroAllocator6CreateEPhm",
        *(c_void_p, c_void_p, c_size_t),
    ),
    "make_variables": (
        "_ZN6tflite5micro22MicroResourceVariables6CreateEPNS0_14MicroAllocatorEi",
        *(c_void_p, c_void_p, c_int),
    ),
    "make_interpreter": (
        "_ZN6tflite5micro16MicroInterpreterC1EPKNS_5ModelERKNS0_15MicroOpResolverE"
        "PNS0_14MicroAllocatorEPNS0_22MicroResourceVariablesEPNS0_22MicroProfilerInterfaceE",
        *(None, *[c_void_p] * 6),
    ),
    "allocate_tensors": ("_ZN6tflite5micro16MicroInterpreter15AllocateTensorsEv", c_int, c_void_p),
    "destroy_interpreter": ("_ZN6tflite5micro16MicroInterpreterD1Ev", None, c_void_p),
    "used_bytes": ("_ZNK6tflite5micro14MicroAllocator10used_bytesEv", c_size_t, c_void_p),
    "arena_of": (
        "_ZNK6tflite5micro23RecordingMicroAllocator24GetSimpleMemoryAllocatorEv",
        *(c_void_p, c_void_p),
    ),
    "persistent_bytes": (
        "_ZNK6tflite5micro26SingleArenaBufferAllocator22GetPersistentUsedBytesEv",
        *(c_size_t, c_void_p),
    ),
}


@dataclass(frozen=True)
class ArenaUse:
    used_bytes: int
    persistent_bytes: int


class Library:
    def __init__(self, module: Any) -> None:
        self._call = {
            name: ctypes.CFUNCTYPE(*types)(exported(module, symbol))
            for name, (symbol, *types) in _FUNCTIONS.items()
        }
        self._resolver = ctypes.create_string_buffer(_OBJECT_BYTES)
        self._call["make_resolver"](self._resolver)

    def lacking(self, nodes: Iterable[Node]) -> list[str]:
        """Return the types of the nodes for which the wheel has no kernel."""
        types = {node.op_type for node in nodes if not self._kernel_of(node)}
        return sorted(map(text_of, types))

    def _kernel_of(self, node: Node) -> object:
        if node.is_custom:
            return self._call["find_custom"](self._resolver, node.op_type)
        return self._call["find_builtin"](self._resolver, node.code)

    def arena_use(self, graphs: Graphs, arena_bytes: int) -> ArenaUse | None:
        """Load the model and return its arena use, or None if the runtime rejects the model."""
        return self._load(graphs.content, graphs.resource_variables, arena_bytes)

    def refused_node(self, graphs: Graphs, arena_bytes: int) -> Node | None:
        """Find the first node that the runtime rejects. Return None if no node is the cause."""

        def is_refused(count: int) -> bool:
            return self._load(graphs.cut_to(count), graphs.resource_variables, arena_bytes) is None

        count = bisect.bisect_left(range(len(graphs.nodes)), True, key=is_refused)
        return graphs.nodes[count - 1] if count else None

    def _load(self, content: bytes, variable_count: int, arena_bytes: int) -> ArenaUse | None:
        """Load the model with the same steps as the wheel's interpreter."""
        call = self._call
        arena = np.empty(arena_bytes, np.uint8)
        allocator = call["make_allocator"](arena.ctypes.data, arena_bytes)
        variables = call["make_variables"](allocator, variable_count) if variable_count else None
        # A flatbuffer starts with the offset of its root.
        root = np.frombuffer(content, np.uint8).ctypes.data + int.from_bytes(content[:4], "little")
        interpreter = ctypes.create_string_buffer(_OBJECT_BYTES)
        call["make_interpreter"](interpreter, root, self._resolver, allocator, variables, None)
        if call["allocate_tensors"](interpreter) != 0:
            # Skip the interpreter's destructor, which would visit nodes that were never
            # initialised.
            return None
        use = ArenaUse(
            call["used_bytes"](allocator), call["persistent_bytes"](call["arena_of"](allocator))
        )
        call["destroy_interpreter"](interpreter)
        return use


@functools.cache
def library_of(module: Any) -> Library | None:
    """Return the Library, or None if this build does not export all the functions that it needs."""
    try:
        return Library(module)
    except OpscopeError:
        return None
