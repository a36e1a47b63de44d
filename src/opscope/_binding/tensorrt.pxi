# The runner for TensorRT. It uses only TensorRT's public Python API, so it is also part of the
# build without hooks.

cdef double MAX_LAYER_MS = 1e9


cdef string utf8(str text) except *:
    return text.encode(errors="backslashreplace")


cdef vector[TensorDescription] layer_tensors(tensors, Role role) except *:
    cdef vector[TensorDescription] described
    described.resize(len(tensors))
    for position, (name, dtype, shape, size) in enumerate(tensors):
        described[position].name = utf8(name)
        described[position].dtype = utf8(dtype)
        described[position].is_tensor = shape is not None
        described[position].shape = [-1 if each is None else each for each in shape or ()]
        described[position].role = role
        described[position].position = position
        if size is not None:
            described[position].bytes = size
    return described


cdef class LayerTimes:
    cdef Recorder recorder
    cdef object describe
    cdef dict slots  # Maps a layer's name to its index in the two vectors.
    cdef vector[OperatorId] operators
    cdef vector[int64_t] durations_ns  # -1 for a layer that has not been reported.

    def __cinit__(self, Recorder recorder not None, describe):
        if not recorder.recorder:
            raise ValueError("the recorder records nothing")
        self.recorder = recorder
        self.describe = describe
        self.slots = {}

    def report(self, name, double ms):
        found = self.slots.get(name)
        cdef size_t slot = self.add_layer(name) if found is None else found
        if self.durations_ns[slot] < 0:
            self.durations_ns[slot] = 0
        if 0 < ms < MAX_LAYER_MS:  # A layer in a loop is reported once for each iteration.
            self.durations_ns[slot] += <int64_t>(ms * 1e6 + 0.5)

    cdef add_layer(self, name):
        layer = self.describe(name)
        cdef OperatorDescription description
        description.name = utf8(name)
        description.op_type = utf8(layer.op_type)
        description.placement = b"TensorRT"
        description.index = layer.position
        for source in layer.sources:
            description.sources.push_back(utf8(source))
        cdef OperatorId op = self.recorder.recorder.get().add_operator(description)
        self.recorder.recorder.get().first_seen(op, layer_tensors(layer.inputs, INPUT_ROLE))
        self.recorder.recorder.get().first_ended(op, layer_tensors(layer.outputs, OUTPUT_ROLE))
        self.operators.push_back(op)
        self.durations_ns.push_back(-1)
        return self.slots.setdefault(name, self.operators.size() - 1)

    def forget(self):
        self.durations_ns.assign(self.durations_ns.size(), -1)

    def note_fault(self, str what):
        self.recorder.recorder.get().note_fault(utf8(what).c_str())

    cdef void add_to(self, Run* run) noexcept:
        cdef size_t slot
        cdef Ticks after = now()
        for slot in range(self.operators.size()):
            if self.durations_ns[slot] >= 0:
                run.add_duration(self.operators[slot], after, self.durations_ns[slot])


cdef class TensorRtRunner(Runner):
    cdef Recorder recorder
    cdef object take, give_back, lanes
    cdef bint times_layers
    cdef uint64_t forks, scratch_bytes
    cdef object __weakref__

    def __cinit__(self, Recorder recorder not None, lanes, bint times_layers, scratch_bytes=0):
        self.recorder = recorder
        self.lanes = lanes
        self.take = lanes.take
        self.give_back = lanes.give_back
        self.times_layers = times_layers
        self.scratch_bytes = scratch_bytes
        self.forks = fork_count()

    cdef dict execute(self, dict feed, list names):
        if self.forks != fork_count():
            raise self.lanes.forked()
        lane = self.take()
        try:
            lane.accept(feed)
            return self.record(lane, feed, names)
        finally:
            self.give_back(lane)

    # TensorRT has no hook. It reports its layers' times to LayerTimes, and they are added to the
    # run just before Recorder.end (recorder.pxi).
    cdef dict record(self, lane, dict feed, list names):
        cdef Run* run = self.recorder.begin(feed)
        cdef bint profiled = self.times_layers and run != NULL and run.is_timed()
        cdef LayerTimes times
        cdef dict results
        try:
            if profiled:
                results, times = lane.run_profiled(feed, names)
            else:
                results = lane.run(feed, names)
        except BaseException as error:
            if profiled:
                run.forgo_timing()
            self.recorder.end(run, error)
            raise
        if profiled:
            if times is None:
                run.forgo_timing()
            else:
                times.add_to(run)
                run.note_arena(self.scratch_bytes)
        self.recorder.end(run, None)
        return results
