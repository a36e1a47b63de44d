# The binding of the TFLite Micro hook, which is in native/tflite_micro/.

from libc.stdint cimport uint32_t
from libcpp.utility cimport pair

cdef extern from "tflite_micro/hook.h" nogil:
    struct MicroLayout "opscope::tflite_micro::Layout":
        size_t wrapper, interpreter, graph, profiler, subgraph, node, tensor_data, tensor_bytes
        uintptr_t graph_vtable

    MicroLayout learn_micro_objects "opscope::tflite_micro::learn_objects"(
        uintptr_t constructor, uintptr_t first_canary, uintptr_t second_canary
    ) except +

    MicroLayout learn_micro_tensor "opscope::tflite_micro::learn_tensor"(
        MicroLayout, uintptr_t canary, uintptr_t input_function, const string& content
    ) except +

    cppclass MicroProbe "opscope::tflite_micro::PositionProbe":
        MicroProbe(const MicroLayout&, uintptr_t canary) except +
        MicroLayout learnt(const vector[pair[uint32_t, uint32_t]]&) except +

    cppclass MicroOperator "opscope::OperatorDescription":
        string name, op_type, placement
        int64_t index
        vector[string] sources
        uint64_t graph

    cppclass MicroAttribute "opscope::Attribute":
        string name
        vector[int64_t] numbers

    cppclass MicroHook "opscope::tflite_micro::Hook":
        MicroHook(const MicroLayout&, uintptr_t wrapper, shared_ptr[CRecorder]) except +
        void add_node(MicroOperator, vector[TensorDescription], vector[MicroAttribute]) except +
        void set_arena_bytes(uint64_t)
        void set_attached(bint)
        int invoke(uintptr_t function)
        pair[uintptr_t, size_t] memory_of(uintptr_t function, size_t position) except +


def learn_micro_layout(
    uintptr_t constructor, uintptr_t input_function, first_canary, second_canary, content, positions
):
    cdef MicroLayout layout = learn_micro_objects(constructor, id(first_canary), id(second_canary))
    layout = learn_micro_tensor(layout, id(first_canary), input_function, <bytes>content)
    cdef unique_ptr[MicroProbe] probe
    probe.reset(new MicroProbe(layout, id(first_canary)))
    first_canary.Invoke()
    return probe.get().learnt(positions)


cdef TensorDescription micro_tensor(tensor, Role role, uint64_t position) except *:
    cdef TensorDescription described
    described.name = <bytes>tensor.name
    described.dtype = tensor.dtype.encode()
    described.shape = tensor.shape
    described.scale, described.zero_point = tensor.quantization or (0, 0)
    described.role = role
    described.position = position
    if tensor.size_bytes is not None:
        described.bytes = tensor.size_bytes
    # No two tensors share memory while both are live, so any number of its own serves as an address.
    described.address = tensor.number + 1
    return described


cdef class DirectMicroTensors(TfliteTensors):
    """Copies arrays with memcpy instead of calling the runtime's wrapper.

    After a long run the wrapper's code is not in the cache, and costs more than recording does.
    """

    cdef list inputs, outputs  # Indexed by position. Each entry is a view of the arena, or None.

    cdef put(self, size_t position, cnp.ndarray array):
        cdef cnp.ndarray view = self.inputs[position]
        if (
            view is not None
            and array.descr is view.descr
            and cnp.PyArray_IS_C_CONTIGUOUS(array)
            and cnp.PyArray_NBYTES(array) == cnp.PyArray_NBYTES(view)
        ):
            memcpy(cnp.PyArray_DATA(view), cnp.PyArray_DATA(array), cnp.PyArray_NBYTES(view))
        else:
            TfliteTensors.put(self, position, array)

    cdef get(self, size_t position):
        cdef cnp.ndarray view = self.outputs[position]
        if view is None:
            return TfliteTensors.get(self, position)
        cdef cnp.ndarray array = cnp.PyArray_SimpleNew(
            cnp.PyArray_NDIM(view), cnp.PyArray_DIMS(view), cnp.PyArray_TYPE(view)
        )
        memcpy(cnp.PyArray_DATA(array), cnp.PyArray_DATA(view), cnp.PyArray_NBYTES(view))
        return array


@cython.no_gc_clear
cdef class HookedMicroCalls(MicroCalls):
    """Times operators. Unlike the runtime's own wrapper, it releases the GIL during a run."""

    cdef unique_ptr[MicroHook] hook
    cdef uintptr_t invoke_function

    def __init__(self, wrapper, layout, uintptr_t invoke, Recorder recorder not None, nodes):
        MicroCalls.__init__(self, wrapper)
        self.invoke_function = invoke
        self.hook.reset(new MicroHook(layout, id(wrapper), recorder.recorder))
        for node in nodes:
            self.add_node(node)
        self.set_attached(True)

    def __dealloc__(self):
        self.hook.reset()  # This must happen while the interpreter is still alive.

    cdef add_node(self, node):
        cdef MicroOperator described
        described.name = <bytes>node.name
        described.op_type = <bytes>node.op_type
        described.placement = b"CPU"
        described.index = node.index
        described.graph = node.subgraph
        described.sources.push_back(described.name)
        cdef vector[TensorDescription] tensors
        for position, tensor in zip(node.input_positions, node.inputs):
            role = WEIGHT_ROLE if tensor.is_weight else INPUT_ROLE
            tensors.push_back(micro_tensor(tensor, role, position))
        for position, tensor in enumerate(node.outputs):
            role = RESULT_ROLE if tensor.is_result else OUTPUT_ROLE
            tensors.push_back(micro_tensor(tensor, role, position))
        cdef vector[MicroAttribute] attributes
        cdef MicroAttribute attribute
        for name, numbers in node.attributes:
            attribute.name = name.encode()
            attribute.numbers = numbers
            attributes.push_back(attribute)
        self.hook.get().add_node(described, tensors, attributes)

    def set_arena_bytes(self, uint64_t size):
        self.hook.get().set_arena_bytes(size)

    def direct_tensors(self, uintptr_t input_function, inputs, uintptr_t output_function, outputs):
        # `tensors` holds a reference to `self`, which keeps the arena alive.
        cdef DirectMicroTensors tensors = DirectMicroTensors(self, 0)
        tensors.inputs = [self.view(input_function, *each) for each in enumerate(inputs)]
        tensors.outputs = [self.view(output_function, *each) for each in enumerate(outputs)]
        return tensors

    def view(self, uintptr_t function, size_t position, details):
        cdef pair[uintptr_t, size_t] memory = self.hook.get().memory_of(function, position)
        cdef cnp.dtype dtype = np.dtype(details["dtype"])
        cdef vector[cnp.npy_intp] shape = details["shape"].tolist()
        if not memory.first or memory.second != dtype.itemsize * int(details["shape"].prod()):
            return None
        return cnp.PyArray_SimpleNewFromData(
            shape.size(), shape.data(), dtype.type_num, <void*>memory.first
        )

    def set_attached(self, bint attached):
        self.hook.get().set_attached(attached)

    def Invoke(self, subgraph):
        cdef int status
        with nogil:
            status = self.hook.get().invoke(self.invoke_function)
        if status == MICRO_ERROR:
            raise RuntimeError(MICRO_FAILURE)
