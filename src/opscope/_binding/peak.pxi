# The machine's peak; see native/peak/peak.h.

cdef extern from "peak/peak.h" namespace "opscope":
    cppclass PeakFlops:
        double float32, int8

    PeakFlops measure_peak_flops() except +


def peak_flops():
    cdef PeakFlops peak = measure_peak_flops()
    return peak.float32, peak.int8
