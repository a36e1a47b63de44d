# Lets TfliteRunner (tflite_runner.pxi) drive a TFLite Micro interpreter.

cdef enum:
    MICRO_ERROR = 1  # The only status that the runtime's own wrapper treats as a failure.

MICRO_FAILURE = "TFLite Micro could not run an operator, and has said why on standard error"


@cython.no_gc_clear  # A subclass's hook must be detached before the interpreter is freed.
cdef class MicroCalls:
    """Adapts TFLite Micro's wrapper to the interface of TFLite's wrapper, for TfliteRunner."""

    cdef object wrapper, set_input, get_output, invoke

    def __init__(self, wrapper):
        self.wrapper = wrapper
        self.set_input = wrapper.SetInputTensor
        self.get_output = wrapper.GetOutputTensor
        self.invoke = wrapper.Invoke

    def SetTensor(self, position, array, subgraph):
        self.set_input(array, position)

    def GetTensor(self, position, subgraph):
        return self.get_output(position)

    def Invoke(self, subgraph):
        try:
            self.invoke()
        except RuntimeError:
            raise RuntimeError(MICRO_FAILURE) from None
