# Ties runs to traces, while opscope.opentelemetry is instrumented. Recorder.open and Recorder.end
# (recorder.pxi) call this. `spans` is the Spans of _tracing/spans.py, which has all that need not
# be done for each run. docs/opentelemetry.md lists a span's attributes.

cdef extern from "Python.h":
    uint64_t low_bits "PyLong_AsUnsignedLongLongMask"(object) except? -1

# The places in OpenTelemetry's SpanContext, which is a tuple. Its properties are written in Python,
# and would take half of the microsecond that a run in an unsampled trace may cost.
cdef enum:
    TRACE_ID = 0
    TRACE_FLAGS = 3
    IS_VALID = 5
    SAMPLED_FLAG = 1  # Of the W3C's trace flags.

cdef list tracing_switch = switch
cdef object is_writing_span = writing_span


cdef inline bint is_tracing() noexcept:
    return PyList_GET_ITEM(tracing_switch, 0) != <PyObject*>None


# A copy of the attributes of `spans` that every run needs. C members are quicker to read.
@cython.final
cdef class TraceLookup:
    cdef object spans, context_variable, span_key, plain_span_class, plain_span_member

    def __cinit__(self, spans):
        self.spans, self.context_variable = spans, spans.context_variable
        self.span_key = spans.span_key
        self.plain_span_class = spans.plain_span_class
        self.plain_span_member = spans.plain_span_member

    cdef inline context(self):
        if self.context_variable is None:
            return self.spans.current_context()
        return get_value(self.context_variable)

    # Returns the SpanContext of the current span, or None.
    cdef inline ids_in(self, context):
        cdef PyObject* parent = PyDict_GetItemWithError(context, self.span_key)
        if parent == NULL:
            return None
        if type(<object>parent) is self.plain_span_class:
            return getattr(<object>parent, self.plain_span_member)
        return (<object>parent).get_span_context()


cdef TraceLookup latest_lookup = None


# Begins a run, and gives it the id of the current trace. The trace is looked up first, because that
# may run Python code, in which the application's signal handlers can raise.
cdef Run* begin_traced(Recorder recorder) except? NULL:
    global latest_lookup
    cdef uint64_t high = 0, low = 0
    cdef bint wants_span = False
    spans = tracing_switch[0]
    if latest_lookup is None or latest_lookup.spans is not spans:
        latest_lookup = TraceLookup(spans)
    cdef TraceLookup lookup = latest_lookup
    try:
        context = lookup.context()
        ids = lookup.ids_in(context)
        if ids is not None and <object>PyTuple_GetItem(ids, IS_VALID):
            trace_id = <object>PyTuple_GetItem(ids, TRACE_ID)
            high, low = low_bits(trace_id >> 64), low_bits(trace_id)
            wants_span = (
                low_bits(<object>PyTuple_GetItem(ids, TRACE_FLAGS)) & SAMPLED_FLAG
                and not context.get(spans.suppress_key)
                and not get_value(is_writing_span)
            )
    except Exception as failure:
        if is_interruption_among_plugins(failure):
            raise
        spans.note_failure(failure)
    cdef Run* run = recorder.recorder.get().begin()
    if run != NULL and (high or low):
        run.set_trace_id(high, low)
        if wants_span:
            recorder.parents[<uintptr_t>run] = spans, context
            run.want_summary()
    return run


# Ends a run in a sampled trace, and writes its span. `error` and `message` are None on success.
cdef int end_traced(Recorder recorder, Run* run, Ticks end, error, bytes message) except -1:
    cdef RunSummary summary
    try:
        spans, context = recorder.parents.pop(<uintptr_t>run)
    finally:
        recorder.recorder.get().end(run, end, &summary)
    if not summary.id:
        return 0
    token = PyContextVar_Set(is_writing_span, True)
    try:
        if recorder.span_names is None:
            recorder.span_names = spans.names_for(recorder.description)
        span = spans.tracer.start_span(
            recorder.span_names.span_name,
            context,
            attributes=attributes_of(recorder, summary),
            start_time=summary.started_at_ns,
        )
        if error is not None:
            spans.mark_failed(span, error, message)
        span.end(summary.started_at_ns + summary.duration_ns)
    except Exception as failure:
        if is_interruption_among_plugins(failure):
            raise
        spans.note_failure(failure)
    finally:
        PyContextVar_Reset(is_writing_span, token)
    return 0


# The SDK takes time for each attribute, and several times as much for a list. So there are few
# attributes, and each list is one text.
cdef dict attributes_of(Recorder recorder, RunSummary& run):
    cdef dict attributes = (<dict>recorder.span_names.attributes).copy()
    attributes["opscope.run"] = decoded(run.name())
    if run.shapes.size():
        attributes["opscope.input_shapes"] = decoded(run.shapes_text(recorder.input_names))
    if run.cpu_ns != kAbsent:
        attributes["opscope.cpu_ns"] = run.cpu_ns
    if run.costliest.size:
        if recorder.operator_labels.size() < run.operators:
            descriptions = recorder.recorder.get().operator_descriptions()
            recorder.operator_labels = recorder.span_names.operator_labels(descriptions)
        attributes["opscope.operators"] = decoded(run.costliest.text(recorder.operator_labels, b""))
    if run.tag.size():
        attributes["opscope.tag"] = decoded(run.tag)
    if run.is_launch_only:
        attributes["opscope.launch_only"] = True
    if run.is_slow:
        attributes["opscope.usual_ns"] = run.usual_ns
        attributes["opscope.excess_ns"] = run.duration_ns - run.usual_ns
    if run.slower.size:
        text = decoded(run.slower.text(recorder.operator_labels, b"+"))
        attributes["opscope.slower_operators"] = text
    return attributes


cdef inline str decoded(const string& text):
    return text.decode("utf-8", "backslashreplace")
