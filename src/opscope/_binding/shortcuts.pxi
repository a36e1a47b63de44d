# The usual calls of a runtime's own Python class, without that class's Python code. The time that
# this saves pays for the recording. methods.pxi calls these, and each backend's dropin.py handles
# the calls that they decline.

@cython.final
cdef class RecordedSession(RecordedObject):
    """An ONNX Runtime session. It must hold nothing that keeps the runtime's C++ session alive."""

    cdef Recorder recorder  # None until `allow_shortcut` is called.
    cdef tuple required_inputs
    cdef list output_names
    cdef vector[PyObject*] outputs  # Only compared, to notice that the application changed the list.
    cdef object default_options, provider_failure, retry

    def allow_shortcut(self, recorder, inputs, outputs, default_options, provider_failure, retry):
        self.required_inputs = tuple(inputs)
        self.output_names = [output.name for output in outputs]
        for output in outputs:
            self.outputs.push_back(<PyObject*>output)
        self.default_options, self.provider_failure = default_options, provider_failure
        self.retry, self.recorder = retry, recorder

    cdef inline bint takes(self, dict feed) except -1:
        for name, value in feed.items():
            if type(name) is not str or not cnp.PyArray_Check(value):
                return False
        for name in self.required_inputs:
            if name not in feed:
                return False
        return True

    cdef inline list names_for(self, session, wanted):
        cdef size_t at
        if type(wanted) is list and len(<list>wanted):
            for name in <list>wanted:
                if type(name) is not str:
                    return None
            return wanted
        outputs = session._outputs_meta if wanted is None or type(wanted) is list else None
        if type(outputs) is not list or <size_t>len(<list>outputs) != self.outputs.size():
            return None
        for at in range(self.outputs.size()):
            if PyList_GET_ITEM(outputs, at) != self.outputs[at]:
                return None
        return self.output_names

    cdef shortcut(self, Method method, session, wanted, feed, given_options):
        if self.recorder is None or type(feed) is not dict or not self.takes(<dict>feed):
            return DECLINED
        names = self.names_for(session, wanted)
        # The runtime's call is a microsecond faster with RunOptions than with None.
        options = self.default_options if given_options is None else given_options
        if names is None or type(options) is not type(self.default_options):
            return DECLINED
        cdef Run* run = self.recorder.begin(feed)
        cdef Entry entry = self.recorder.enter(run)
        try:
            try:
                result = session._sess.run(names, feed, options)
            except self.provider_failure as failure:
                result = self.retry(method.stock, session, failure, wanted, feed, given_options)
        except BaseException as error:
            self.recorder.leave(run, entry, error)
            raise
        self.recorder.leave(run, entry, None)
        return result


@cython.final
cdef class RecordedInterpreter(RecordedObject):
    """A TFLite interpreter. It refers only weakly to the runtime's C++ interpreter."""

    cdef Recorder recorder
    cdef public TensorMemory memory  # That of the main graph, once it has been found.
    cdef vector[pair[uint64_t, size_t]] inputs  # The recorder's number and the tensor of each.
    cdef readonly object inner
    cdef object invoke  # The C++ class's method. Binding it on every call would take longer.
    cdef public object start_recording

    def __cinit__(self):
        self.recorder, self.inner = Recorder(), lambda: None

    def record_to(self, Recorder recorder not None, inner, dict inputs):
        self.recorder = recorder
        self.inner, self.invoke = weak_reference(inner), getattr(type(inner), "Invoke", None)
        self.inputs = [(recorder.number_of_input(name), tensor) for name, tensor in inputs.items()]

    cdef shortcut(self, Method method, interpreter, first, second, third):
        if method.shortcut == RUN:
            inner = interpreter._interpreter
            # The runtime refuses to run while a view of a tensor exists. It checks in the same way.
            if Py_REFCNT(inner) != 2 or self.invoke is None:
                return DECLINED
            self.record(self.begin(inner), self.invoke, (inner, 0))
            return None
        cdef long index = small_number(first)
        if self.memory is None or index < 0:
            return DECLINED
        if method.shortcut == SET_TENSOR:
            is_done = cnp.PyArray_Check(second) and self.memory.put(index, <cnp.ndarray>second)
            return None if is_done else DECLINED
        array = self.memory.get(index) if small_number(second) == 0 else None
        if array is None:
            return DECLINED
        return array if cnp.PyArray_NDIM(array) else array[()]

    def record_invoke(self, Call call):
        # The reference to the C++ interpreter must be gone before the runtime counts references.
        cdef Run* run = self.begin(self.inner())
        return self.record(run, call, ())

    cdef inline Run* begin(self, inner) except? NULL:
        cdef Run* run = self.recorder.open()
        if run == NULL:
            return NULL
        cdef size_t at
        for at in range(self.inputs.size() if inner is not None else 0):
            if self.memory is None:
                add_size_of(run, self.inputs[at].first, inner, self.inputs[at].second)
            else:
                self.memory.add_input(run, self.inputs[at].first, self.inputs[at].second)
        run.start()
        return run

    cdef inline record(self, Run* run, invoke, tuple arguments):
        cdef Entry entry = self.recorder.enter(run)
        try:
            result = PyObject_Call(invoke, arguments, NULL)
        except BaseException as error:
            self.recorder.leave(run, entry, error)
            raise
        self.recorder.leave(run, entry, None)
        return result


# Returns a negative number for anything but an int that fits.
cdef inline long small_number(value) noexcept:
    cdef int overflow = 0
    return PyLong_AsLongAndOverflow(value, &overflow) if type(value) is int else -1


cdef void add_size_of(Run* run, uint64_t number, inner, size_t tensor) noexcept:
    cdef vector[intptr_t] shape
    try:
        shape = inner.TensorSize(tensor, 0).tolist()
    except Exception:  # No Python code runs above, so this cannot be the application's exception.
        return
    run.add_input(number, shape.data(), shape.size())
