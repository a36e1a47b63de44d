# The binding of the ONNX Runtime hook, which is in native/onnxruntime/.

cdef extern from "onnxruntime/model_graph.h" namespace "opscope::onnxruntime":
    cppclass ModelGraph:
        pass

    ModelGraph skim_model_file(const string& path)
    ModelGraph skim_model_bytes(string_view)

cdef extern from "memory/peek.h" namespace "opscope":
    struct Abi:
        bint old_strings, without_rtti

cdef extern from "onnxruntime/layout.h" namespace "opscope::onnxruntime":
    struct CApi:
        uintptr_t functions
        unsigned int version

    struct Layout:
        size_t wrapped, session, state, back_pointer, back_target, kernels, subgraphs
        size_t kernel_info, node, node_index, node_name, node_type, node_provider
        size_t run_key, run_key_target, value_starts
        CApi c_api
        Abi abi

    cppclass Kernel:
        OperatorDescription description

    vector[Kernel] find_kernels(const Layout&, uintptr_t session) except +
    vector[Kernel] find_kernels(const Layout&, uintptr_t session, const ModelGraph&) except +

cdef extern from "onnxruntime/python_objects.h" namespace "opscope::onnxruntime::python":
    Layout learn_from_canaries(uintptr_t first_canary, uintptr_t second_canary) except +
    uintptr_t session_in(const Layout&, uintptr_t session_object) except +
    uintptr_t options_in(const Layout&, uintptr_t options_object)

cdef extern from "onnxruntime/probe.h" namespace "opscope::onnxruntime":
    void start_probe(const Layout&, const vector[Kernel]&) except +
    Layout finish_probe(Layout, const vector[Kernel]&, uintptr_t options) except +

cdef extern from "onnxruntime/canary.h" namespace "opscope::onnxruntime":
    void judge_canary(CRecorder&, Layout&) except +

cdef extern from "onnxruntime/hook.h" namespace "opscope::onnxruntime":
    cppclass Bypass:
        Bypass(const vector[Kernel]&) except +

    ModelSize size_of(const vector[Kernel]&)
    void attach(const Layout&, const vector[Kernel]&, const shared_ptr[CRecorder]&, const vector[string]&) except +
    void detach(const vector[Kernel]&)
    uintptr_t run_key(const Layout&, uintptr_t options)

cdef extern from "onnxruntime/copied_options.h" namespace "opscope::onnxruntime":
    void mark_frame(uintptr_t frame, CRecorder&)
    void unmark_frame(uintptr_t frame)


# Without a key, the runtime makes RunOptions on this thread's stack. The run's key is then the
# address of a local variable; see native/onnxruntime/copied_options.h.
def record_on_other_threads(
    Recorder recorder not None, function, inputs, uintptr_t key, bint is_launch_only
):
    cdef char local = 0
    cdef uintptr_t frame = 0 if key else <uintptr_t>&local
    if frame:
        mark_frame(frame, dereference(recorder.recorder))
    try:
        with recorder.begin_elsewhere(inputs, key or frame, is_launch_only):
            return function()
    finally:
        if frame:
            unmark_frame(frame)


cdef class OnnxRuntimeLayout:
    cdef public Layout offsets

    @staticmethod
    def learn(first_canary, second_canary, run_first, run_options):
        cdef OnnxRuntimeLayout self = OnnxRuntimeLayout()
        self.offsets = learn_from_canaries(id(first_canary), id(second_canary))
        cdef uintptr_t session = session_in(self.offsets, id(first_canary))
        cdef vector[Kernel] kernels = find_kernels(self.offsets, session)
        start_probe(self.offsets, kernels)
        run_first(run_options)
        self.offsets = finish_probe(self.offsets, kernels, options_in(self.offsets, id(run_options)))
        return self

    def judge_canary(self, Recorder recorder not None):
        judge_canary(dereference(recorder.recorder), self.offsets)

    def run_key(self, run_options):
        return run_key(self.offsets, options_in(self.offsets, id(run_options)))


@cython.no_gc_clear
cdef class OnnxRuntimeKernels:
    cdef object session  # Keeps the kernels alive.
    cdef Layout layout
    cdef vector[Kernel] kernels
    cdef unique_ptr[Bypass] bypass

    def __cinit__(self, OnnxRuntimeLayout layout not None, session, bytes path=None, bytes content=None):
        cdef ModelGraph model
        if path is not None:
            model = skim_model_file(path)
        elif content is not None:
            model = skim_model_bytes(string_view(<const char*>content, len(content)))
        self.session = session
        self.layout = layout.offsets
        self.kernels = find_kernels(self.layout, session_in(self.layout, id(session)), model)

    def model_size(self):
        return size_of(self.kernels)

    def providers(self):
        return {
            self.kernels[i].description.placement.decode("utf-8", "backslashreplace")
            for i in range(self.kernels.size())
        }

    def attach(self, Recorder recorder not None, results=()):
        attach(self.layout, self.kernels, recorder.recorder, [encoded(name) for name in results])

    def set_attached(self, bint attached):
        self.bypass.reset()
        if not attached:
            self.bypass.reset(new Bypass(self.kernels))

    def __dealloc__(self):
        self.bypass.reset()  # This must happen while the kernels are still alive.

    def detach(self):
        self.bypass.reset()
        detach(self.kernels)
