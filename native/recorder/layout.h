// The format of the block: the single piece of memory that holds all that a recorder has recorded.
// The block contains no pointers, and its header names every array in it, so a reader needs only
// the block's bytes. block.cc lays the arrays out, and reader/snapshot.h reads them.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace opscope {

// An integer that readers may load while it is being written. Only one writer at a time changes it.
// For most of the block, that writer holds the recorder's lock; a run writes to its own
// FlightRecord without the lock. Readers take no lock.
//
// The value is atomic only so that this race is not undefined behaviour: relaxed accesses compile
// to plain loads and stores. `get` and `set` order nothing. The two pairs of methods below them
// provide the ordering that a reader can rely on.
template <class T>
class BasicCell {
 public:
  T get() const { return value_.load(std::memory_order_relaxed); }
  void set(T value) { value_.store(value, std::memory_order_relaxed); }
  void add(T amount) { set(get() + amount); }

  // Release and acquire. A reader that acquires a published value also sees everything that was
  // written before that value.
  void publish(T value) { value_.store(value, std::memory_order_release); }
  T acquire() const { return value_.load(std::memory_order_acquire); }

  // The two fences of a seqlock. The writer calls `announce` before it overwrites data. The reader
  // copies the data and then calls `recheck`. If the copy holds anything that was written after the
  // announcement, `recheck` returns the announced value or a later one. This is how a reader learns
  // that its copy may be torn.
  void announce(T value) {
    set(value);
    std::atomic_thread_fence(std::memory_order_release);
  }
  T recheck() const {
    std::atomic_thread_fence(std::memory_order_acquire);
    return get();
  }

 private:
  static_assert(std::atomic<T>::is_always_lock_free);
  std::atomic<T> value_;
};

using Cell = BasicCell<uint64_t>;
using Cell32 = BasicCell<uint32_t>;
using Cell16 = BasicCell<uint16_t>;
using ByteCell = BasicCell<uint8_t>;

using OperatorId = uint32_t;
constexpr OperatorId kNoOperator = ~OperatorId{0};
constexpr uint64_t kAbsent = ~uint64_t{0};  // Reads as -1 in a snapshot.

// A series is one set of durations with its own statistics. Series 0 is the durations of whole
// runs. Each operator has one of the series that follow.
constexpr uint64_t kRunSeries = 0;
inline uint64_t series_of(OperatorId op) { return uint64_t{op} + 1; }

// Separates the fields in the block's `text` and `input_names`. This byte never occurs in UTF-8.
constexpr char kFieldSeparator = '\xff';

// Declares a record from a list of `X(type, name)`. That list is the only place that names the
// fields: the block's header and the reader get them from `for_each_field`.
#define OPSCOPE_MEMBER(type, name) type name;
#define OPSCOPE_VISIT(type, name) visit(#name, &Self::name, offsetof(Self, name));
#define OPSCOPE_RECORD(Name, FIELDS)          \
  struct Name {                               \
    FIELDS(OPSCOPE_MEMBER)                    \
    template <class Visit>                    \
    static void for_each_field(Visit visit) { \
      using Self = Name;                      \
      FIELDS(OPSCOPE_VISIT)                   \
    }                                         \
  }

// clang-format off

// How much the block holds. The place of every array follows from these values. sizes.h chooses
// them.
#define FIELDS(X) \
  X(uint64_t, operators) X(uint64_t, text_bytes) X(uint64_t, input_bytes) X(uint64_t, about_bytes) \
  /* For each series, on average; see bucket_counts.h. */ \
  X(uint64_t, chunks) X(uint64_t, side_chunks) \
  /* The ring and the history. */ \
  X(uint64_t, runs) X(uint64_t, detail_words) X(uint64_t, events) X(uint64_t, minutes) \
  /* A kept run has room for `kept_events` of its own. All share the `spare_events`. */ \
  X(uint64_t, slow_runs) X(uint64_t, kept_events) X(uint64_t, spare_events) \
  X(uint64_t, flights) X(uint64_t, flight_events) X(uint64_t, classes) \
  X(uint64_t, described_bytes)
OPSCOPE_RECORD(BlockSizes, FIELDS);
#undef FIELDS

// The block's single values. A position in a ring counts all items that were ever written there.
// Sessions write to a block one after another, and "the session" is the latest of them.
#define FIELDS(X) \
  /* The seqlock's counter. It is odd while the totals or the number of minutes are changed. */ \
  X(Cell, sequence) \
  /* Set by a process that has replaced the block's file. The session must move out. */ \
  X(Cell, is_taken) \
  /* The position of the oldest run that is still complete in the ring. */ \
  X(Cell, oldest_run) \
  /* The same moment in ticks and in wall-clock time, and the bits of a double. */ \
  X(Cell, anchor_ticks) X(Cell, anchor_wall_ns) X(Cell, ns_per_tick) \
  X(Cell, operators) \
  /* The shape classes in use, without the last one; see shape_classes.h. */ \
  X(Cell, classes) \
  /* The described runs; see described_runs.h. */ \
  X(Cell, described) \
  /* Twice the number of calls of `clear`. An odd value means that a `clear` is not finished, */ \
  /* but that readers must already treat the session's data as cleared. */ \
  X(Cell, clears) \
  X(Cell, text_bytes) X(Cell, input_bytes) X(Cell, fault_bytes) X(Cell, cut_bytes) \
  /* How often the description has changed << 32 | its length. The count, odd or even, tells */ \
  /* which half of the array `about` has it. */ \
  X(Cell, about) \
  /* Positions in the ring of minutes. */ \
  X(Cell, minutes_written) X(Cell, oldest_minute) \
  /* The duration of the latest run that was its session's first, or kAbsent. */ \
  X(Cell, first_run_ns) \
  /* A random number that the block keeps for life, also when it is copied or packed. */ \
  X(Cell, slot) \
  /* The number of the minute in which the block's very first run ended, or 0. */ \
  X(Cell, first_minute) \
  /* Random numbers that identify the session and its process, also across containers. */ \
  X(Cell, session) X(Cell, process) \
  /* `host` is a position in the ring of host names. */ \
  X(Cell, pid) X(Cell, host) X(Cell, hosts_written) \
  /* The positions at which the session began. */ \
  X(Cell, session_first_run) X(Cell, session_first_minute) \
  /* When the block was last written to, to about a second. */ \
  X(Cell, used_at_ns) \
  /* Set if the session may be alive although nobody holds the file's lock; see folder/lease.h. */ \
  X(Cell, may_lose_lock)
OPSCOPE_RECORD(Counters, FIELDS);
#undef FIELDS

#define FIELDS(X) \
  /* A hash that is the same for this operator in every session. */ \
  X(Cell, key) \
  /* Or kAbsent. */ \
  X(Cell, parent) X(Cell, index) \
  /* Three ranges of `text`. The fields of a description are name, type, placement and then the */ \
  /* sources. The other two are of the operator's first call; see operator_table.cc. */ \
  X(Cell32, description_at) X(Cell32, description_bytes) \
  X(Cell32, inputs_at) X(Cell32, inputs_bytes) \
  /* `outputs_bytes` is published after `outputs_at` and the text. */ \
  X(Cell32, outputs_at) X(Cell32, outputs_bytes) \
  /* 1 for the first operator that started, 2 for the next, and so on. It is 0 until the */ \
  /* operator starts. It is published after `inputs_at` and `inputs_bytes`. */ \
  X(Cell32, order)
OPSCOPE_RECORD(OperatorRecord, FIELDS);
#undef FIELDS

// A described run. The runs' texts follow each other in the array `described.text`.
#define FIELDS(X) \
  /* Two hashes of its InputSize, and the length of its text. */ \
  X(Cell, shape_class) X(Cell, exact) X(Cell, bytes) \
  /* What the runtime held for the run's tensors, or kAbsent. */ \
  X(Cell, arena_bytes)
OPSCOPE_RECORD(DescribedRecord, FIELDS);
#undef FIELDS

// The totals of one series, in one cache line.
#define FIELDS(X) \
  /* Of all sessions. They only grow. `clear` adds to a Mark, which a reader subtracts. */ \
  X(Cell, count) X(Cell, total_ns) \
  /* Of the latest session. The minimum's bits are inverted, so 0 means no sample. */ \
  X(Cell, inverted_min_ns) X(Cell, max_ns) \
  /* One bit for each octave of the histogram that is in use. */ \
  X(Cell, octaves) \
  /* An undo record: the value of `Counters::sequence` during the last change to these totals, */ \
  /* and the totals before that change. If a process is killed in the middle of a commit, it */ \
  /* serves to undo the part of the run that was already added. */ \
  X(Cell, changed_in) X(Cell, count_before) X(Cell, total_ns_before)
OPSCOPE_RECORD(Totals, FIELDS);
#undef FIELDS

#define FIELDS(X) X(Cell, count) X(Cell, total_ns)
OPSCOPE_RECORD(Mark, FIELDS);
#undef FIELDS

// What the sessions before the latest one left in a series, without the runs that they cleared.
#define FIELDS(X) X(Cell, count) X(Cell, total_ns) X(Cell, inverted_min_ns) X(Cell, max_ns)
OPSCOPE_RECORD(Earlier, FIELDS);
#undef FIELDS

#define FIELDS(X) \
  /* Minutes since the Unix epoch. */ \
  X(Cell, number) \
  /* How many marks in this minute's row are in use. The marks are the totals at the minute's */ \
  /* start, without the runs that were cleared. */ \
  X(Cell, series)
OPSCOPE_RECORD(MinuteRecord, FIELDS);
#undef FIELDS

#define FIELDS(X) \
  /* Each session counts its runs from 1. */ \
  X(Cell, id) X(Cell, session) \
  X(Cell, started_at_ns) X(Cell, duration_ns) \
  /* Or kAbsent. */ \
  X(Cell, idle_ns) X(Cell, cpu_ns) X(Cell, usual_ns) \
  /* A run's details are its tag, input shapes and error, in that order. Each of the three is */ \
  /* padded to whole 64-bit words. A shape is the input's number, its rank, and its dimensions. */ \
  /* If the run has the flag kTraced, two more words follow: its trace id, high half first. */ \
  X(Cell, events_at) X(Cell, details_at) X(Cell32, event_count) \
  X(Cell32, thread) X(Cell32, pid) X(Cell32, shapes_hash) \
  X(Cell16, concurrency) X(Cell16, flags) X(Cell16, host) \
  X(Cell16, shape_words) X(Cell16, error_bytes) \
  /* These four hold their value plus one, or 0 if it is unknown. The two shares are of the */ \
  /* run's duration, in parts of kWholeShare; see ThreadUse. */ \
  X(Cell16, page_faults) X(ByteCell, waiting_share) X(ByteCell, throttled_share) \
  X(ByteCell, shape_class) \
  X(ByteCell, tag_bytes)
OPSCOPE_RECORD(RunRecord, FIELDS);
#undef FIELDS

// One call of an operator in a finished run. `pack_event` says what the two words hold.
#define FIELDS(X) X(Cell, first) X(Cell, second)
OPSCOPE_RECORD(PackedEvent, FIELDS);
#undef FIELDS

// One call of an operator, as a hook writes it. The fields are not atomic, because another process
// reads them only after the writer has died.
#define FIELDS(X) \
  /* In ticks. */ \
  X(uint64_t, start) X(uint64_t, end) \
  X(OperatorId, op) \
  /* If this is set, `end` is a duration in nanoseconds, and `start` only orders the events. */ \
  X(uint32_t, is_duration)
OPSCOPE_RECORD(Event, FIELDS);
#undef FIELDS

// A flight is a place in the block for a run in flight. It lets a reader show the run if it hangs,
// or if the process dies during it. A flight's events are not erased between runs, so only the
// events that start at or after `start` belong to this run.
#define FIELDS(X) \
  /* A FlightState. */ \
  X(Cell, is_active) \
  X(Cell, start) X(Cell, usual_ns) \
  /* The operator that started last, or kAbsent. */ \
  X(Cell, reached) \
  /* kAbsent until the run is committed, and then its position in the ring plus one. Once the */ \
  /* totals count that many runs, this one is over, even if the flight is still active. */ \
  X(Cell, id) \
  X(Cell, thread) X(Cell, concurrency) \
  /* The details are laid out as a RunRecord's. The only flag is kTraced. */ \
  X(Cell16, tag_bytes) X(Cell16, flags) X(Cell32, shape_words)
OPSCOPE_RECORD(FlightRecord, FIELDS);
#undef FIELDS

// What the Counters said of a flight's session. The next session saves it for an abandoned run.
#define FIELDS(X) \
  X(Cell, session) X(Cell, pid) X(Cell, host) \
  X(Cell, anchor_ticks) X(Cell, anchor_wall_ns) X(Cell, ns_per_tick)
OPSCOPE_RECORD(FlightOwner, FIELDS);
#undef FIELDS

// clang-format on

constexpr uint64_t kWholeShare = 250;

// A shape class is described by a list of inputs. Each has its number plus one in two bytes (low
// byte first), its rank in one byte, and a byte for each dimension; see `class_code_of`. Zeroes
// follow the list.
constexpr uint64_t kClassShapeBytes = 512, kMaxClasses = 32;

enum FlightState : uint64_t { kFree, kActive, kLeftBehind };

// Subsets of the runs that have totals of their own. A timed run is a run whose operators were
// timed. For the last two, see Recorder::set_may_replay and Run::note_launch_only.
enum Subset : uint64_t { kFailedRuns, kTimedRuns, kReplayedRuns, kLaunchOnlyRuns, kSubsets };

// For each minute, the block has the number of runs in each subset, and then the time of the timed
// runs. Like the other marks, they are the totals at the minute's start.
constexpr uint64_t kSubsetMarks = kSubsets + 1;

// The side series are extra histograms of run durations. Side series 0 and 1 are for the runs that
// `clear` removed. Each `clear` writes to the one that is not in use, so an interrupted `clear`
// damages no data. From kFirstMinuteSeries on, there is one side series for each minute of history.
constexpr uint64_t kFirstMinuteSeries = 2;
inline uint64_t cleared_series(uint64_t clears) { return (clears + 1) / 2 % 2; }

// A run names its host by the low 16 bits of a position in a ring of this many names.
constexpr uint64_t kHosts = 128, kHostBytes = 64;

enum RunFlag : uint64_t {
  kSampled = 1,
  kTruncated = 2,
  kNewShape = 4,
  kFirstRun = 8,
  kUsual = 16,          // A usual run: an ordinary run, kept only to compare a slow run with.
  kAbandoned = 32,      // In flight when its process died. Set only in snapshots, by the reader.
  kInFlight = 64,       // In flight in a live process. Set only in snapshots, by the reader.
  kCleared = 128,       // Removed by `clear`. Readers leave it out.
  kStridedInput = 256,  // An input was not contiguous, so the runtime had to copy it.
  kLaunchOnly = 512,    // It may have ended before the device had done its work.
  kTraced = 1024,       // Its details end in a trace id.
};

constexpr uint64_t kTraceIdWords = 2;
constexpr uint64_t trace_id_words(uint64_t flags) { return flags & kTraced ? kTraceIdWords : 0; }

// This bit is set in an event's start time if only the event's duration was measured.
constexpr uint64_t kStartUnknown = uint64_t{1} << 63;

// An event's times. The start is measured from the start of the run.
struct Span {
  uint64_t start_ns, duration_ns;
};

// The first word has the start in 47 bits, which is 39 hours, and then a bit for kStartUnknown. The
// second has the duration in 48 bits. The top 16 bits of each word are one half of the operator.
constexpr uint64_t kMaxEventStart = (uint64_t{1} << 47) - 1, kMaxEventNs = (uint64_t{1} << 48) - 1;

inline void pack_event(PackedEvent& event, OperatorId op, Span span) {
  event.first.set(std::min(span.start_ns & ~kStartUnknown, kMaxEventStart) |
                  (span.start_ns & kStartUnknown) >> 16 | uint64_t{op >> 16} << 48);
  event.second.set(std::min(span.duration_ns, kMaxEventNs) | uint64_t{op} << 48);
}
inline OperatorId operator_in(uint64_t first, uint64_t second) {
  return static_cast<OperatorId>(first >> 48 << 16 | second >> 48);
}
inline OperatorId operator_in(const PackedEvent& event) {
  return operator_in(event.first.get(), event.second.get());
}
inline Span span_in(uint64_t first, uint64_t second) {
  return {(first & kMaxEventStart) | (first << 16 & kStartUnknown), second & kMaxEventNs};
}

constexpr uint64_t words_for(uint64_t bytes) { return (bytes + 7) / 8; }

// Describes one array of the block. Its items are unsigned integers of `item_bytes` each, in the
// machine's byte order. A reader takes an array that is missing or empty as not recorded.
struct ArrayEntry {
  char name[40];
  uint32_t item_bytes, stride_bytes;
  uint64_t offset, count;
};

constexpr char kMagic[8] = "opscope";
// Arrays may be added, moved, widened or enlarged without a new version. Raise the version when the
// meaning of an array changes. The reader also reads these older versions:
//   2  One session. An event is in three arrays. A bucket's count is a low byte and a 64-bit cell.
//      The description is in `text`. A minute's marks include the runs that were cleared.
//   1  Like 2, but the 64-bit cell is a bucket's whole count.
constexpr uint64_t kBlockVersion = 3;

// The start of a block. `array_count` ArrayEntries follow it.
struct Header {
  char magic[8];
  uint64_t version, array_count;
};

}  // namespace opscope
