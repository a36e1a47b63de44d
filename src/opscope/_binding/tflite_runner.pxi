# The runner for TFLite and TFLite Micro. An interpreter can execute only one run at a time, so the
# runner holds a lock during each run.

@cython.final
cdef class TfliteInput:
    cdef object name
    cdef uint64_t number  # The recorder's number for this input.
    cdef size_t tensor
    cdef vector[intptr_t] shape  # The shape for which the tensor is currently allocated.
    cdef cnp.ndarray array  # Set only during a run.

    def __cinit__(self, Recorder recorder not None, name, tensor, shape):
        self.name = name
        self.number = recorder.number_of_input(name)
        self.tensor = tensor
        self.shape = shape

    cdef bint fits(self) noexcept:
        if <size_t>cnp.PyArray_NDIM(self.array) != self.shape.size():
            return False
        cdef size_t axis
        for axis in range(self.shape.size()):
            if self.shape[axis] != cnp.PyArray_DIM(self.array, axis):
                return False
        return True


# Reads and writes one subgraph's tensors without a call into the runtime, which costs much more.
# It is valid only while the runtime's C++ interpreter lives. with_hooks/tflite.pxi has the subclass.
cdef class TensorMemory:
    # These two do nothing, and return False or None, unless the tensor is a plain array that fits.
    cdef bint put(self, size_t index, cnp.ndarray array) noexcept:
        return False

    cdef cnp.ndarray get(self, size_t index):
        return None

    cdef void add_input(self, Run* run, uint64_t number, size_t index) noexcept:
        pass


cdef class TfliteTensors:
    cdef object set_tensor, get_tensor, subgraph
    cdef TensorMemory memory

    def __cinit__(self, wrapper, subgraph, TensorMemory memory=None):
        self.set_tensor = wrapper.SetTensor
        self.get_tensor = wrapper.GetTensor
        self.subgraph = subgraph
        self.memory = memory or TensorMemory()

    cdef put(self, size_t index, cnp.ndarray array):
        if not self.memory.put(index, array):
            self.set_tensor(index, array, self.subgraph)

    cdef get(self, size_t index):
        value = self.memory.get(index)
        if value is not None:
            return value
        result = self.get_tensor(index, self.subgraph)
        return result if cnp.PyArray_Check(result) else np.asarray(result)


cdef extern from "<mutex>" nogil:
    cppclass mutex "std::mutex":
        bint try_lock()
        void lock()
        void unlock()


@cython.final
cdef class RunLock:
    """A std::mutex. Python's own lock is slower, because it reads the clock on every acquire."""

    cdef mutex lock

    cdef bint try_acquire(self) noexcept:
        return self.lock.try_lock()

    cdef void acquire(self) noexcept:
        if not self.lock.try_lock():
            with nogil:
                self.lock.lock()

    cdef void release(self) noexcept:
        self.lock.unlock()


@cython.final
cdef class TfliteRunner(Runner):
    cdef Recorder recorder
    cdef object load, loaded
    cdef RunLock run_lock
    cdef object invoke
    cdef tuple invoke_arguments
    cdef TfliteTensors tensors
    cdef list inputs
    cdef list output_names  # The outputs that the latest run asked for.
    cdef vector[size_t] output_tensors
    cdef uint64_t forks
    cdef bint is_consistent  # If false, the interpreter may be half changed, and is loaded again.

    def __cinit__(self, Recorder recorder not None, loaded, load):
        self.recorder = recorder
        self.load = load
        self.run_lock = RunLock()
        self.forks = fork_count()
        self.adopt(loaded)

    cdef adopt(self, loaded):
        self.loaded = loaded
        self.tensors = loaded.tensors
        # Use the unbound method, because a bound method would build a new argument tuple on every
        # call.
        self.invoke = type(loaded.wrapper).Invoke
        self.invoke_arguments = loaded.wrapper, loaded.subgraph
        self.inputs = [TfliteInput(self.recorder, *entry) for entry in loaded.allocated_inputs()]
        self.output_names = None
        self.is_consistent = True

    cdef int lock_for_run(self) except -1:
        if self.forks != fork_count():
            self.forks = fork_count()
            if self.run_lock.try_acquire():
                return 0
            # The process was forked during a run, so the lock is held by a thread that exists only
            # in the parent. That thread may also hold the interpreter's own locks, and freeing the
            # interpreter would then deadlock. So leak the interpreter, and load a new one.
            Py_INCREF(self.loaded)
            self.run_lock = RunLock()
            self.is_consistent = False
        self.run_lock.acquire()
        return 0

    def reset_state(self):
        self.lock_for_run()
        try:
            if not (self.is_consistent and self.loaded.reset_in_place()):
                self.adopt(self.load())
        finally:
            self.run_lock.release()

    cdef dict execute(self, dict feed, list names):
        self.lock_for_run()
        try:
            if not self.is_consistent:
                self.adopt(self.load())
            if names is not self.output_names:
                self.output_tensors = [self.loaded.output_tensors[name] for name in names]
                self.output_names = names
            for each in self.inputs:
                # A checked cast, because another thread may have changed `feed` while this thread
                # waited for the lock.
                (<TfliteInput>each).array = <cnp.ndarray?>feed[(<TfliteInput>each).name]
            return self.record()
        finally:
            for each in self.inputs:
                (<TfliteInput>each).array = None
            self.run_lock.release()

    # The same steps as Recorder.record in recorder.pxi. During `infer`, the hook adds the events:
    # see native/tflite/subgraph.cc or native/tflite_micro/hook.cc.
    cdef dict record(self):
        cdef Run* run = self.recorder.open()
        if run:
            for each in self.inputs:
                add_array(run, (<TfliteInput>each).number, (<TfliteInput>each).array)
            run.start()
        cdef Entry entry = self.recorder.enter(run)
        try:
            results = self.infer()
        except BaseException as error:
            self.recorder.leave(run, entry, error)
            raise
        self.recorder.leave(run, entry, None)
        return results

    cdef dict infer(self):
        for each in self.inputs:
            if not (<TfliteInput>each).fits():
                self.resize()
                break
        for each in self.inputs:
            self.tensors.put((<TfliteInput>each).tensor, (<TfliteInput>each).array)
        self.invoke(*self.invoke_arguments)
        cdef dict results = {}
        cdef size_t i
        for i in range(self.output_tensors.size()):
            results[self.output_names[i]] = self.tensors.get(self.output_tensors[i])
        return results

    cdef resize(self):
        cdef TfliteInput entry
        # Resize only the inputs whose shapes changed. On aarch64, the runtime crashes when a scalar
        # is resized, even to a scalar.
        changed = [entry for entry in self.inputs if not entry.fits()]
        shapes = [(<object>entry.array).shape for entry in changed]
        # After a failed allocation, some runtimes keep computing with the old shapes. So if the
        # resize fails, the next run loads a new interpreter.
        self.is_consistent = False
        self.loaded.resize({entry.tensor: shape for entry, shape in zip(changed, shapes)})
        for entry, shape in zip(changed, shapes):
            entry.shape = shape
        self.is_consistent = True
