# The recorder's limits and flags. Python reads them from here, so that each is defined only once.

cdef extern from "recorder/block.h" namespace "opscope":
    const uint64_t kTagBytes, kErrorBytes, kShapeWords, kMaxFieldBytes, kStartUnknown
    const uint64_t kRunSeries, kClassShapeBytes, kWholeShare, kStridedInput, kLaunchOnly
    const uint64_t kSampled, kTruncated, kNewShape, kFirstRun, kUsual, kAbandoned, kInFlight
    const uint64_t kTraced, kTraceIdWords
    const char kFieldSeparator

MAX_TAG_BYTES = kTagBytes
MAX_ERROR_BYTES = kErrorBytes
MAX_SHAPE_WORDS = kShapeWords
TRACE_ID_WORDS = kTraceIdWords
MAX_FIELD_BYTES = kMaxFieldBytes
RUN_SERIES = kRunSeries
CLASS_SHAPE_BYTES = kClassShapeBytes
WHOLE_SHARE = kWholeShare
START_UNKNOWN_BIT = kStartUnknown
FIELD_SEPARATOR = bytes([<unsigned char>kFieldSeparator])

FLAG_SAMPLED = kSampled
FLAG_TRUNCATED = kTruncated
FLAG_NEW_SHAPE = kNewShape
FLAG_FIRST_RUN = kFirstRun
FLAG_USUAL = kUsual
FLAG_ABANDONED = kAbandoned
FLAG_IN_FLIGHT = kInFlight
FLAG_STRIDED_INPUT = kStridedInput
FLAG_LAUNCH_ONLY = kLaunchOnly
FLAG_TRACED = kTraced
