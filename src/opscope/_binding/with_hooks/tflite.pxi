# The binding of the TFLite hook, which is in native/tflite/.

cdef extern from "<dlfcn.h>":
    void* RTLD_DEFAULT
    void* dlsym(void* library, const char* name)

cdef extern from "tflite/hook.h" namespace "opscope::tflite":
    struct XnnpackLayout:
        size_t runtime, tensor_map, records, profiling, start
        size_t record_size, ends, ends_indirect, inputs, outputs, counted
        size_t values, workspace, value_size, value_shape, value_data

    cppclass IntArray:
        int size
        const int* begin() const

    struct Tensor:
        int type
        void* data
        const IntArray* dims
        size_t bytes

    struct TfliteContext "opscope::tflite::Context":
        size_t tensor_count
        const Tensor* tensors

    cppclass Hook:
        Hook() except +
        uintptr_t delegate_before()
        uintptr_t delegate_after()
        size_t node_count()
        size_t subgraph_count()
        void start(shared_ptr[CRecorder], const XnnpackLayout*) except +
        void start_learning(shared_ptr[CRecorder]) except +
        XnnpackLayout learnt_layout() except +
        size_t library()
        int subgraph_naming(size_t tensor, const string& name)
        vector[int] declared_shape(size_t subgraph, int tensor) except +
        void note_result(size_t subgraph, int tensor) except +
        void set_attached(bint)
        const TfliteContext* context_holding(size_t tensor, uintptr_t data)

cdef extern from "tflite/xnnpack_entry.h" namespace "opscope::tflite":
    size_t c_watch_xnnpack_in "opscope::tflite::watch_xnnpack_in"(const string& folder) except +
    Hook* expect_partitions(Hook*)


def is_preloaded():
    return dlsym(RTLD_DEFAULT, "opscope_tag") != NULL


def watch_xnnpack_in(folder):
    return c_watch_xnnpack_in(os.fsencode(os.path.join(folder, "")))


cdef enum:
    MAX_AXES = 32  # As many as every version of numpy allows.


# The numpy type of a tensor, and the runtime's own number for the type that the tensor had then.
cdef struct PlainType:
    PyObject* dtype  # Null if the tensor is no input or output, or is not a plain array.
    int number


@cython.final
cdef class HookedTensorMemory(TensorMemory):
    cdef const TfliteContext* context  # The C++ interpreter owns it.
    cdef vector[PlainType] types  # Indexed by tensor.
    cdef dict dtypes  # Keeps the dtypes alive.

    cdef inline const Tensor* plain(self, size_t index) noexcept:
        if index >= self.types.size() or not self.types[index].dtype:
            return NULL
        cdef const Tensor* tensor = &self.context.tensors[index]
        if tensor.type != self.types[index].number or not (tensor.data and tensor.bytes):
            return NULL
        return tensor if tensor.dims and tensor.dims.size <= MAX_AXES else NULL

    cdef bint put(self, size_t index, cnp.ndarray array) noexcept:
        cdef const Tensor* tensor = self.plain(index)
        if not (
            tensor
            and array.descr is <object>self.types[index].dtype
            and cnp.PyArray_IS_C_CONTIGUOUS(array)
            and cnp.PyArray_NDIM(array) == tensor.dims.size
        ):
            return False
        cdef size_t size = cnp.PyArray_ITEMSIZE(array)
        cdef int axis
        for axis in range(tensor.dims.size):
            if cnp.PyArray_DIM(array, axis) != tensor.dims.begin()[axis]:
                return False
            size *= tensor.dims.begin()[axis]
        if size != tensor.bytes:
            return False
        memmove(tensor.data, cnp.PyArray_DATA(array), size)  # The array may be a view of the tensor.
        return True

    cdef cnp.ndarray get(self, size_t index):
        cdef const Tensor* tensor = self.plain(index)
        if not tensor:
            return None
        cdef cnp.npy_intp[MAX_AXES] shape
        cdef int axis
        for axis in range(tensor.dims.size):
            shape[axis] = tensor.dims.begin()[axis]
        cdef cnp.ndarray array = <cnp.ndarray>cnp.PyArray_SimpleNew(
            tensor.dims.size, shape, (<cnp.dtype>self.types[index].dtype).type_num
        )
        if tensor.bytes != <size_t>cnp.PyArray_NBYTES(array):  # The tensor is sparse or packed.
            return None
        memcpy(cnp.PyArray_DATA(array), tensor.data, tensor.bytes)
        return array

    cdef void add_input(self, Run* run, uint64_t number, size_t index) noexcept:
        cdef const IntArray* dims = self.context.tensors[index].dims
        cdef intptr_t[MAX_AXES] shape
        cdef int axis
        if dims and dims.size <= MAX_AXES:
            for axis in range(dims.size):
                shape[axis] = dims.begin()[axis]
            run.add_input(number, shape, dims.size)


cdef class TfliteHook:
    cdef unique_ptr[Hook] hook

    def __cinit__(self):
        self.hook.reset(new Hook())

    def delegate_addresses(self):
        return self.hook.get().delegate_before(), self.hook.get().delegate_after()

    def enter_during(self, function):
        cdef Hook* outer = expect_partitions(self.hook.get())
        try:
            return function()
        finally:
            expect_partitions(outer)

    @property
    def library(self):
        return self.hook.get().library()

    def find_tensor(self, int tensor, name):
        cdef int subgraph = self.hook.get().subgraph_naming(tensor, encoded(name))
        return None if subgraph < 0 else (subgraph, self.hook.get().declared_shape(subgraph, tensor))

    def model_size(self):
        return estimate_size(self.hook.get().node_count(), self.hook.get().subgraph_count() > 1)

    def start(self, Recorder recorder not None, layout):
        cdef XnnpackLayout offsets
        cdef XnnpackLayout* given = NULL
        if layout is not None:
            offsets = layout
            given = &offsets
        self.hook.get().start(recorder.recorder, given)

    def start_learning(self, Recorder recorder not None):
        self.hook.get().start_learning(recorder.recorder)

    def learnt_layout(self):
        return self.hook.get().learnt_layout()

    def note_result(self, size_t subgraph, int tensor):
        self.hook.get().note_result(subgraph, tensor)

    def set_attached(self, bint attached):
        self.hook.get().set_attached(attached)

    def memory_holding(self, size_t tensor, uintptr_t data, dict dtypes):
        cdef HookedTensorMemory memory = HookedTensorMemory()
        memory.context = self.hook.get().context_holding(tensor, data)
        if not memory.context or max(dtypes) >= memory.context.tensor_count:
            return None
        memory.dtypes = dtypes
        memory.types.resize(max(dtypes) + 1)
        for tensor, dtype in dtypes.items():
            memory.types[tensor] = PlainType(<PyObject*>dtype, memory.context.tensors[tensor].type)
        return memory
