# Drives an interpreter of TFLite or TFLite Micro, which takes one run at a time.

@cython.final
cdef class TfliteInput:
    cdef object name
    cdef uint64_t number  # By which the recorder knows it.
    cdef size_t tensor
    cdef vector[intptr_t] shape  # As it is allocated now.
    cdef cnp.ndarray array  # Only during a run.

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


cdef class TfliteTensors:
    cdef object set_tensor, get_tensor, subgraph

    def __cinit__(self, wrapper, subgraph):
        self.set_tensor = wrapper.SetTensor
        self.get_tensor = wrapper.GetTensor
        self.subgraph = subgraph

    cdef put(self, size_t index, cnp.ndarray array):
        self.set_tensor(index, array, self.subgraph)

    cdef get(self, size_t index):
        value = self.get_tensor(index, self.subgraph)
        return value if cnp.PyArray_Check(value) else np.asarray(value)


cdef extern from "<mutex>" nogil:
    cppclass mutex "std::mutex":
        bint try_lock()
        void lock()
        void unlock()


@cython.final
cdef class RunLock:
    """A lock. Python's own reads the clock each time that it is taken."""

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
    cdef list output_names  # Those that were asked for last.
    cdef vector[size_t] output_tensors
    cdef uint64_t forks
    cdef bint is_consistent  # False while the interpreter is between two consistent states.

    def __cinit__(self, Recorder recorder not None, loaded, load):
        self.recorder = recorder
        self.load = load
        self.run_lock = RunLock()
        self.forks = fork_count()
        self.adopt(loaded)

    cdef adopt(self, loaded):
        self.loaded = loaded
        self.tensors = loaded.tensors
        # Unbound, as a bound method would pack these into a new tuple for every call.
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
            # It is held by a thread that this process does not have, in mid-run. So may be the
            # interpreter's own locks, for which freeing that would wait for good.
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
                # Checked, as the caller's other threads may have changed it during the wait.
                (<TfliteInput>each).array = <cnp.ndarray?>feed[(<TfliteInput>each).name]
            return self.record()
        finally:
            for each in self.inputs:
                (<TfliteInput>each).array = None
            self.run_lock.release()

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
        # Only these: on aarch64 the runtime crashes when a scalar is resized, even to a scalar.
        changed = [entry for entry in self.inputs if not entry.fits()]
        shapes = [(<object>entry.array).shape for entry in changed]
        # After a failed allocation some runtimes go on to compute with the old shapes.
        self.is_consistent = False
        self.loaded.resize({entry.tensor: shape for entry, shape in zip(changed, shapes)})
        for entry, shape in zip(changed, shapes):
            entry.shape = shape
        self.is_consistent = True
