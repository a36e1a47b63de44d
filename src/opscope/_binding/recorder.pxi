# The Python class Recorder, which wraps the C++ recorder (native/recorder/recorder.h). The runners
# and the drop-in classes use it to record each run. Start reading at `Recorder.record`.

cdef extern from "recorder/recorder.h" namespace "opscope" nogil:
    ctypedef uint64_t Ticks

    struct Clock:
        const char* name

    const Clock& process_clock()
    double c_clock_cost_ns "opscope::clock_cost_ns"()
    Ticks now()
    uint64_t fork_count "opscope::ForkGuard::forks"()

    struct ModelSize:
        uint64_t operators, text_bytes, least_events, most_events
        cpp_bool has_loops

    ModelSize estimate_size(uint64_t nodes, cpp_bool has_loops)

    cppclass Description:
        string name, fingerprint, backend, level, timed_on, graph_variant, reason, dimensions
        string unused_providers, options
        vector[pair[string, string]] environment
        uint64_t load_ns

    string json_string(string_view) except +

    cppclass Storage:
        pass

    cppclass News:
        int kind
        string text

    ctypedef unsigned int OperatorId

    cppclass OperatorDescription:
        string name, op_type, placement
        int64_t index
        vector[string] sources

    enum Role "opscope::TensorDescription::Role":
        INPUT_ROLE "opscope::TensorDescription::kInput"
        WEIGHT_ROLE "opscope::TensorDescription::kWeight"
        OUTPUT_ROLE "opscope::TensorDescription::kOutput"
        RESULT_ROLE "opscope::TensorDescription::kResult"

    cppclass TensorDescription:
        string name, dtype
        cpp_bool is_tensor
        vector[int64_t] shape
        float scale
        int32_t zero_point
        Role role
        uint64_t position, bytes
        uintptr_t address

    cppclass Run:
        bint is_timed()
        void forgo_timing()
        void add_duration(OperatorId, Ticks after, uint64_t duration_ns)
        void set_tag(string_view)
        void set_trace_id(uint64_t high, uint64_t low)
        void want_summary()
        bint wants_summary()
        void set_error(const string&)
        void add_input(uint64_t number, const intptr_t* shape, size_t rank)
        void note_strided_input()
        void note_launch_only()
        void note_arena(uint64_t)
        void start()

    const uint64_t kAbsent

    cppclass Ranking:
        size_t size
        string text(const vector[string]& labels, const char* sign) except +

    cppclass RunSummary:
        uint64_t id, started_at_ns, duration_ns, cpu_ns, usual_ns, operators
        cpp_bool is_slow, is_launch_only
        string tag
        vector[uint64_t] shapes
        Ranking costliest, slower
        string name() except +
        string shapes_text(const cpp_map[uint64_t, string]& names) except +

    cppclass Entry "opscope::ThreadRuns::Entry":
        pass

    cppclass CRecorder "opscope::Recorder":
        void store_in(unique_ptr[Storage], const Description&)
        void set_description(const Description&)
        void check_storage()
        uint64_t block_bytes()
        uint64_t input_number(const string&)
        cpp_bool has_news()
        vector[News] take_news() except +
        Run* begin()
        void end(Run*, Ticks)
        void end(Run*, Ticks, RunSummary*)
        vector[string] operator_descriptions() except +
        Entry enter(Run*)
        void leave(const Entry&)
        void set_key(Run*, uintptr_t)
        void set_may_replay(cpp_bool)
        void pause()
        void resume()
        void clear()
        const char* fault()
        void note_fault(const char*)
        OperatorId add_operator(const OperatorDescription&)
        void first_seen(OperatorId, const vector[TensorDescription]&)
        void first_ended(OperatorId, const vector[TensorDescription]&)

cdef extern from "reader/own_snapshots.h" namespace "opscope" nogil:
    vector[Snapshot] own_snapshots(CRecorder&, uint64_t since, cpp_bool status_only) except +

cdef extern from "folder/folder.h" namespace "opscope" nogil:
    unique_ptr[Storage] folder_at(const string& path, uint64_t budget) except +
    cpp_bool c_is_on_a_disk "opscope::is_on_a_disk"(const string& path)


class TagLabel(bytes):
    """A value of `current_tag`. with_hooks/embedded_tag.h tells it by its type."""

    __slots__ = ()


cdef object tag_variable = ContextVar("opscope.tag", default=b"")
current_tag = tag_variable


def clock_name():
    return process_clock().name.decode()


def clock_cost_ns():
    return c_clock_cost_ns()


def is_on_a_disk(path):
    return c_is_on_a_disk(os.fsencode(path))


def estimated_size(uint64_t nodes, bint has_loops):
    return estimate_size(nodes, has_loops)


# A name that comes from a file's name can have lone surrogates.
cdef string encoded(text) except *:
    return text.encode("utf-8", "surrogatepass")


cdef bytes json_of(value):
    cdef string text
    if isinstance(value, str):
        text = encoded(value)
        return json_string(string_view(text.data(), text.size()))
    if isinstance(value, tuple):
        return b"[%b]" % b",".join([json_of(each) for each in value])
    if isinstance(value, dict):
        return b"{%b}" % b",".join([json_of(key) + b":" + json_of(value[key]) for key in value])
    return b"null" if value is None else str(value).encode()


cdef Description description_of(about) except *:
    cdef Description description
    description.name = encoded(about.model.name)
    description.fingerprint = encoded(about.model.fingerprint)
    description.backend = encoded(about.backend)
    description.level = encoded(about.capture)
    description.timed_on = encoded(about.timed_on)
    description.reason = encoded(about.capture_reason)
    description.load_ns = about.load_ns
    description.dimensions = json_of(dict(about.dimensions))
    description.options = json_of(dict(about.options))
    description.unused_providers = json_of(dict(about.unused_providers))
    for key, fact in about.environment.items():
        description.environment.push_back(pair[string, string](encoded(key), json_of(fact)))
    return description


cdef bytes error_text(error):
    try:
        text = str(error)
    except Exception as failure:
        if is_interruption(failure):
            raise
        text = ""
    return (text or type(error).__name__).encode(errors="backslashreplace")


cdef void add_array(Run* run, uint64_t number, cnp.ndarray array) noexcept:
    run.add_input(number, <intptr_t*>cnp.PyArray_DIMS(array), cnp.PyArray_NDIM(array))
    if not cnp.PyArray_IS_C_CONTIGUOUS(array):
        run.note_strided_input()


cdef void add_other(Run* run, uint64_t number, value) except *:
    cdef vector[intptr_t] shape
    try:
        if hasattr(value, "has_value") and not value.has_value():
            return  # Asking an empty optional OrtValue for its shape would crash.
        # The `shape` of an OrtValue is a method.
        shape = value.shape() if callable(value.shape) else value.shape
    except Exception as error:
        if is_interruption(error):
            raise
        return  # It is not a tensor.
    run.add_input(number, shape.data(), shape.size())


@cython.final
cdef class Recorder:
    cdef shared_ptr[CRecorder] recorder  # Null if this Recorder records nothing.
    cdef dict input_numbers
    cdef public object on_news
    cdef public object description  # None for the recorder of a self-check, which is not traced.
    # These are for tracing.pxi.
    cdef dict parents  # The parent span of each run in flight that is to get a span, by its address.
    cdef object span_names
    cdef cpp_map[uint64_t, string] input_names
    cdef vector[string] operator_labels

    def __cinit__(self):
        self.input_numbers, self.parents = {}, {}

    @staticmethod
    def allocate(
        ModelSize model, uint64_t buffer_events, uint64_t sample_every, uint64_t slow_runs=0,
        bint timing_slows_runs=False,
    ):
        cdef Recorder self = Recorder()
        self.recorder = make_shared[CRecorder](
            model, buffer_events, sample_every, slow_runs, timing_slows_runs
        )
        return self

    def name_inputs(self, names):
        for name in names:
            self.number_of_input(name)

    cdef number_of_input(self, name):
        if name not in self.input_numbers:
            self.input_numbers[name] = (
                self.recorder.get().input_number(encoded(name)) if self.recorder else 0
            )
            self.input_names[self.input_numbers[name]] = encoded(name)
        return self.input_numbers[name]

    @property
    def fault(self):
        cdef const char* text = self.recorder.get().fault() if self.recorder else NULL
        return text.decode("utf-8", "backslashreplace") if text else None

    @property
    def hook_count(self):
        return self.recorder.use_count() - 1

    def set_may_replay(self, bint may_replay):
        if self.recorder:
            self.recorder.get().set_may_replay(may_replay)

    def pause(self):
        if self.recorder:
            self.recorder.get().pause()

    def resume(self):
        if self.recorder:
            self.recorder.get().resume()

    def clear(self):
        if self.recorder:
            self.recorder.get().clear()

    @property
    def block_bytes(self):
        return self.recorder.get().block_bytes() if self.recorder else 0

    def store_in(self, folder, uint64_t budget, about, graph_variant):
        cdef unique_ptr[Storage] storage = folder_at(os.fsencode(folder), budget)
        cdef Description description = description_of(about)
        description.graph_variant = encoded(graph_variant)
        if self.recorder:
            with nogil:
                self.recorder.get().store_in(move(storage), description)
            self.report_news()

    def set_description(self, about):
        if self.recorder:
            self.recorder.get().set_description(description_of(about))

    def check_storage(self):
        if self.recorder:
            self.recorder.get().check_storage()
            self.report_news()

    cdef int report_news(self) except -1:
        cdef vector[News] news
        if self.on_news is not None:
            news = self.recorder.get().take_news()
            for i in range(news.size()):
                self.on_news(news[i].kind == 0, news[i].text.decode("utf-8", "backslashreplace"))
        return 0

    def snapshots(self, uint64_t since=0, bint status_only=False):
        cdef Recorder source = self if self.recorder else Recorder.allocate(estimate_size(0, 0), 1, 1)
        cdef vector[Snapshot] parts
        with nogil:
            parts = own_snapshots(dereference(source.recorder), since, status_only)
        return [copy_of(parts[i]) for i in range(parts.size())]

    cdef inline Run* open(self) except? NULL:
        """Begin a run and set its tag and trace. Return NULL if the run is not recorded.

        The caller adds the inputs and starts the run.
        """
        if not self.recorder:
            return NULL
        cdef bint is_traced = is_tracing() and self.description is not None
        cdef Run* run = begin_traced(self) if is_traced else self.recorder.get().begin()
        if run == NULL:
            return NULL
        cdef bytes tag = <bytes>get_value(tag_variable)
        if tag:
            run.set_tag(string_view(tag, len(tag)))
        return run

    # Begins a run, gives it the shapes of `inputs`, and starts it. Returns NULL if the run is not
    # recorded.
    cdef Run* begin(self, inputs) except? NULL:
        cdef Run* run = self.open()
        if run == NULL:
            return NULL
        if isinstance(inputs, dict):
            try:
                for name, value in (<dict>inputs).items():
                    number = self.input_numbers.get(name)
                    if number is None:
                        continue
                    if cnp.PyArray_Check(value):
                        add_array(run, number, <cnp.ndarray>value)
                    else:
                        add_other(run, number, value)
            except BaseException as error:
                # If something is wrong with the inputs, the runtime will report it.
                if not isinstance(error, Exception) or is_interruption(error):
                    run.start()
                    self.end(run, error)
                    raise
        run.start()
        return run

    # Ends the run. Recorder::end (native/recorder/recorder.cc) commits it to the ring and the
    # statistics. `error` is None for a run that succeeded.
    cdef inline int end(self, Run* run, error) except -1:
        cdef Ticks end = now()
        cdef bytes message = None
        if run != NULL:
            try:
                if error is not None:
                    message = error_text(error)
                    run.set_error(message)
            finally:
                if run.wants_summary():
                    end_traced(self, run, end, error, message)
                else:
                    self.recorder.get().end(run, end)
        if self.recorder and self.recorder.get().has_news():
            self.report_news()
        return 0

    cdef inline Entry enter(self, Run* run) noexcept:
        cdef Entry nowhere
        return self.recorder.get().enter(run) if self.recorder else nowhere

    cdef inline int leave(self, Run* run, const Entry& entry, error) except -1:
        if self.recorder:
            self.recorder.get().leave(entry)
        return self.end(run, error)

    # Records `function(*arguments)` as one run. `enter` makes it this thread's current run. While
    # `function` executes the model, the runtime's hook (such as native/onnxruntime/hook.cc) finds
    # that run and adds an event for each operator. `leave` then calls `end`.
    cpdef record(self, function, tuple arguments, inputs, bint is_launch_only=False):
        cdef Run* run = self.begin(inputs)
        if is_launch_only and run:
            run.note_launch_only()
        cdef Entry entry = self.enter(run)
        try:
            result = function(*arguments)
        except BaseException as error:
            self.leave(run, entry, error)
            raise
        self.leave(run, entry, None)
        return result

    def begin_elsewhere(self, inputs, uintptr_t key, bint is_launch_only=False):
        cdef PendingRun pending = PendingRun.__new__(PendingRun)
        pending.owner = self
        pending.run = self.begin(inputs)
        if is_launch_only and pending.run:
            pending.run.note_launch_only()
        if pending.run and key:
            self.recorder.get().set_key(pending.run, key)
        return pending


@cython.no_gc_clear
cdef class PendingRun:
    cdef Recorder owner
    cdef Run* run

    def finish(self, error=None):
        cdef Run* run = self.run
        self.run = NULL
        self.owner.end(run, error)

    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback):
        self.finish(error)

    def __dealloc__(self):
        if self.run:
            self.run.set_error(b"the run was abandoned")
            if self.owner.parents is not None:  # The garbage collector may have cleared it.
                self.owner.parents.pop(<uintptr_t>self.run, None)
            self.owner.recorder.get().end(self.run, now())
