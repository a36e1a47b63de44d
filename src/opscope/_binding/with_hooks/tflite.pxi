# The binding of the TFLite hook, which is in native/tflite/.

cdef extern from "tflite/hook.h" namespace "opscope::tflite":
    struct XnnpackLayout:
        size_t runtime, tensor_map, records, profiling, start
        size_t record_size, ends, ends_indirect, inputs, outputs, counted

    cppclass IntArray:
        int size
        const int* begin() const

    struct Tensor:
        void* data
        const IntArray* dims
        size_t bytes

    struct TfliteContext "opscope::tflite::Context":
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
        void set_attached(bint)
        const TfliteContext* context_holding(size_t tensor, uintptr_t data)


cdef enum:
    MAX_AXES = 8


cdef class DirectTfliteTensors(TfliteTensors):
    """Copies plain arrays with memcpy, which is much cheaper than a call into the runtime."""

    cdef const TfliteContext* context  # The wrapper owns it.
    # Indexed by tensor. An entry is None unless the tensor is an input or output that is a plain
    # array.
    cdef list dtypes

    cdef put(self, size_t index, cnp.ndarray array):
        cdef const Tensor* tensor = &self.context.tensors[index]
        if (
            array.descr is self.dtypes[index]
            and cnp.PyArray_IS_C_CONTIGUOUS(array)
            and tensor.data
            and tensor.bytes == <size_t>cnp.PyArray_NBYTES(array)
        ):
            memcpy(tensor.data, cnp.PyArray_DATA(array), tensor.bytes)
        else:
            TfliteTensors.put(self, index, array)

    cdef get(self, size_t index):
        cdef const Tensor* tensor = &self.context.tensors[index]
        cdef cnp.dtype dtype = <cnp.dtype>self.dtypes[index]
        if dtype is None or not tensor.data or not tensor.bytes or tensor.dims.size > MAX_AXES:
            return TfliteTensors.get(self, index)
        cdef cnp.npy_intp[MAX_AXES] shape
        cdef int axis
        for axis in range(tensor.dims.size):
            shape[axis] = tensor.dims.begin()[axis]
        cdef cnp.ndarray array = <cnp.ndarray>cnp.PyArray_SimpleNew(
            tensor.dims.size, shape, dtype.type_num
        )
        if tensor.bytes != <size_t>cnp.PyArray_NBYTES(array):  # The tensor is sparse or packed.
            return TfliteTensors.get(self, index)
        memcpy(cnp.PyArray_DATA(array), tensor.data, tensor.bytes)
        return array


cdef class TfliteHook:
    cdef unique_ptr[Hook] hook

    def __cinit__(self):
        self.hook.reset(new Hook())

    def delegate_addresses(self):
        return self.hook.get().delegate_before(), self.hook.get().delegate_after()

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

    def set_attached(self, bint attached):
        self.hook.get().set_attached(attached)

    def direct_tensors(self, wrapper, subgraph, list dtypes, size_t tensor, uintptr_t data):
        cdef DirectTfliteTensors tensors = DirectTfliteTensors(wrapper, subgraph)
        tensors.context = self.hook.get().context_holding(tensor, data)
        tensors.dtypes = dtypes
        return tensors if tensors.context else None
