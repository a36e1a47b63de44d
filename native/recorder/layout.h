// The format of the block: the single piece of memory that holds all that a recorder has recorded.
// The block contains no pointers, and its header names every array in it, so a reader needs only
// the block's bytes. block.cc lays the arrays out, and reader/snapshot.h reads them.
#pragma once

#include <atomic>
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
using ByteCell = BasicCell<uint8_t>;

using OperatorId = uint32_t;
constexpr OperatorId kNoOperator = ~OperatorId{0};
constexpr uint64_t kAbsent = ~uint64_t{0};  // Reads as -1 in a snapshot.

// A series is one set of durations with its own statistics. Series 0 is the durations of whole
// runs. Each operator has one of the series that follow.
constexpr uint64_t kRunSeries = 0;
inline uint64_t series_of(OperatorId op) { return uint64_t{op} + 1; }

// Separates the fields of a description in the block's `text` array. This byte never occurs in
// valid UTF-8.
constexpr char kFieldSeparator = '\xff';

// The block's single values. A position in a ring counts all items that were ever written there, so
// it only grows.
struct Counters {
  // The seqlock's counter. It is odd while the totals or the number of minutes are being changed.
  Cell sequence;
  // Twice the number of calls of `clear`. An odd value means that a `clear` is not finished, but
  // that readers must already treat the data as cleared.
  Cell clears;
  Cell operators;
  Cell text_bytes;
  Cell about;  // Where the metadata is in `text`: its start << 32 | its length.
  Cell fault_bytes;
  // The position of the oldest run that is still complete in the ring. The run at position p has
  // the id p + 1.
  Cell oldest_run;
  Cell minutes_written, oldest_minute;  // Positions in the ring of minutes.
  Cell first_run_ns;                    // The first run's duration, or kAbsent.
  Cell anchor_ticks, anchor_wall_ns;    // The same moment in ticks and in wall-clock time.
  Cell ns_per_tick;                     // The bits of a double.
};

struct OperatorRecord {
  Cell parent;  // Or kAbsent.
  Cell index;   // Or kAbsent.
  // 1 for the first operator that started, 2 for the next, and so on. It is 0 until the operator
  // starts. It is published after `inputs_at` and `inputs_bytes`.
  Cell order;
  // Two ranges of `text`. The fields of a description are name, type, placement and then the
  // sources. Each input has five fields: name, type, dimensions, scale and zero point.
  Cell description_at, description_bytes;
  Cell inputs_at, inputs_bytes;
};

// The totals of one series, in one cache line. `count` and `total_ns` only grow. `clear` does not
// reset them: it saves their values in a Mark, which a reader subtracts.
struct Totals {
  Cell count, total_ns;
  Cell inverted_min_ns, max_ns;  // The minimum's bits are inverted, so 0 means no sample.
  Cell octaves;                  // One bit for each octave of the histogram that is in use.
  // An undo record: the value of `Counters::sequence` during the last change to these totals, and
  // the totals before that change. If a process is killed in the middle of a commit, a reader uses
  // this record to undo the part of the run that was already added.
  Cell changed_in, count_before, total_ns_before;
};

// The values of a Totals at an earlier moment.
struct Mark {
  Cell count, total_ns;
};

// Subsets of the runs that have totals of their own. A timed run is a run whose operators were
// timed.
enum Subset : uint64_t { kFailedRuns, kTimedRuns, kSubsets };

// The side series are extra histograms of run durations. Side series 0 and 1 are for the runs that
// `clear` removed. Each `clear` writes to the one that is not in use, so an interrupted `clear`
// damages no data. From kFirstMinuteSeries on, there is one side series for each minute of history.
constexpr uint64_t kFirstMinuteSeries = 2;
inline uint64_t cleared_series(uint64_t clears) { return (clears + 1) / 2 % 2; }

struct MinuteRecord {
  Cell number;  // Minutes since the Unix epoch.
  // How many marks in this minute's row are in use. The marks are the totals at the minute's start.
  Cell series;
};

// This bit is set in an event's start time if only the event's duration was measured.
constexpr uint64_t kStartUnknown = uint64_t{1} << 63;

enum RunFlag : uint64_t {
  kSampled = 1,
  kTruncated = 2,
  kNewShape = 4,
  kFirstRun = 8,
  kUsual = 16,      // A usual run: an ordinary run, kept only to compare a slow run with.
  kAbandoned = 32,  // In flight when its process died. Set only in snapshots, by the reader.
};

struct RunRecord {
  Cell id, started_at_ns, duration_ns, thread, idle_ns, concurrency, flags;
  Cell cpu_ns, usual_ns;  // Or kAbsent.
  Cell shapes_hash;
  Cell events_at, event_count;
  // A run's details are its tag, input shapes and error, in that order. Each of the three is padded
  // to whole 64-bit words. A shape is the input's number, its rank, and its dimensions.
  Cell details_at, tag_bytes, shape_words, error_bytes;
};

// One call of an operator, as a hook writes it. The fields are not atomic, because another process
// reads them only after the writer has died.
struct Event {
  uint64_t start, end;  // In ticks.
  OperatorId op;
  // If this is set, `end` is a duration in nanoseconds, and `start` only orders the events.
  uint32_t is_duration;
};

// A flight is a slot in the block for a run in flight. It lets a reader show the run if the process
// dies during it. A flight's events are not erased between runs, so only the events that start at
// or after `start` belong to this run.
struct FlightRecord {
  Cell is_active, start, thread, concurrency;
  Cell reached;  // The operator that started last, or kAbsent.
  // kAbsent until the run is committed. Once the totals count this id, the run is no longer in
  // flight, even if `is_active` is still set.
  Cell id;
  Cell tag_bytes, shape_words;
};

constexpr uint64_t words_for(uint64_t bytes) { return (bytes + 7) / 8; }

// Describes one array of the block. Its items are unsigned integers of `item_bytes` each, in the
// machine's byte order.
struct ArrayEntry {
  char name[40];
  uint32_t item_bytes, stride_bytes;
  uint64_t offset, count;
};

constexpr char kMagic[8] = "opscope";
// Arrays may be added, moved or enlarged without a new version. Raise the version when the meaning
// of an array changes.
// In version 2, a histogram's counts are split over two arrays; see bucket_counts.h. Version 1 has
// no array of low bytes, and the wide cell is the whole count.
constexpr uint64_t kBlockVersion = 2;
constexpr uint32_t kMaxArrays = 127;

struct Header {
  char magic[8];
  uint64_t version, array_count;
  ArrayEntry arrays[kMaxArrays];
};

}  // namespace opscope
