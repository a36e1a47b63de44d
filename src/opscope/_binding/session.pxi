# Session.run, where a run starts. It checks the inputs and passes them to the backend's Runner. The
# fast path here accepts only arrays that already have the right type and shape. opscope._inputs
# handles all other inputs, and writes every error message.

@cython.final
cdef class InputCheck:
    cdef object name
    cdef cnp.dtype dtype  # None if the input is not a plain tensor.
    cdef vector[intptr_t] shape  # -1 stands for a dynamic dimension.

    def __cinit__(self, spec):
        self.name = spec.name
        if spec.shape is not None and not isinstance(spec.dtype, str):
            self.dtype = spec.dtype
            self.shape = [-1 if size is None else size for size in spec.shape]

    cdef bint passes(self, value) noexcept:
        if not cnp.PyArray_CheckExact(value):
            return False
        cdef cnp.ndarray array = <cnp.ndarray>value
        if array.descr is not self.dtype or <size_t>cnp.PyArray_NDIM(array) != self.shape.size():
            return False
        cdef size_t axis
        for axis in range(self.shape.size()):
            if self.shape[axis] >= 0 and self.shape[axis] != cnp.PyArray_DIM(array, axis):
                return False
        return True


# Runs the model on one backend, and records the run through a Recorder (recorder.pxi). The
# subclasses are OnnxRuntimeRunner (below), TfliteRunner (tflite_runner.pxi) and TensorRtRunner
# (tensorrt.pxi).
cdef class Runner:
    cdef dict execute(self, dict feed, list names):
        raise NotImplementedError


cdef class SessionCore:
    cdef Runner _runner
    cdef tuple _checks
    cdef list _output_names
    cdef object _rules

    def run(self, inputs, *, outputs=None):
        """Run the model, and return a dict of its outputs, or of those named in `outputs`.

        `inputs` maps names to arrays. A model with one input also takes a bare array.
        """
        # Hold a reference, because another thread may close the session during the run.
        cdef Runner runner = self._runner
        if runner is None:
            raise self._rules.closed()
        cdef dict feed = self._plain_feed(inputs)
        if feed is None:
            feed = self._rules.feed(inputs)
        cdef list names = self._output_names if outputs is None else self._rules.wanted(outputs)
        try:
            return runner.execute(feed, names)
        except Exception as error:
            if is_interruption(error):
                raise
            raise self._rules.failed(error) from error

    cdef dict _plain_feed(self, inputs):
        cdef InputCheck check
        if type(inputs) is dict:
            if len(<dict>inputs) != len(self._checks):
                return None
            for each in self._checks:
                check = <InputCheck>each
                if not check.passes((<dict>inputs).get(check.name)):
                    return None
            return inputs
        if len(self._checks) == 1:
            check = <InputCheck>self._checks[0]
            if check.passes(inputs):
                return {check.name: inputs}
        return None


# These two are not methods, because the public Session inherits every method of SessionCore.

def attach_runner(SessionCore session not None, Runner runner, rules):
    session._checks = tuple([InputCheck(spec) for spec in rules.inputs])
    session._output_names = [spec.name for spec in rules.outputs]
    session._rules = rules
    session._runner = runner


def detach_runner(SessionCore session not None):
    session._runner = None


@cython.final
cdef class OnnxRuntimeRunner(Runner):
    cdef Recorder recorder
    cdef object run, run_options

    def __cinit__(self, Recorder recorder not None, run, run_options):
        self.recorder = recorder
        self.run = run
        self.run_options = run_options

    cdef dict execute(self, dict feed, list names):
        # The run continues in Recorder.record, in recorder.pxi.
        cdef list values = self.recorder.record(self.run, (names, feed, self.run_options), feed)
        return {names[i]: values[i] for i in range(len(names))}
