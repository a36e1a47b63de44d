// What the flat block holds. It has no pointers, and a header that names every array in it, so
// that a reader needs nothing but its bytes.
#pragma once

#include <atomic>
#include <cstdint>

namespace opscope {

// A word of the block. One writer at a time changes it, under the recorder's lock, while readers
// take no lock. It is atomic only so that such a race is defined: relaxed accesses are plain
// loads and stores. What a reader may conclude comes from the orderings around them.
template <class T>
class BasicCell {
 public:
  T get() const { return value_.load(std::memory_order_relaxed); }
  void set(T value) { value_.store(value, std::memory_order_relaxed); }
  void add(T amount) { set(get() + amount); }

  // Whoever acquires a published value also sees everything that was written before it.
  void publish(T value) { value_.store(value, std::memory_order_release); }
  T acquire() const { return value_.load(std::memory_order_acquire); }

  // Whoever sees anything written after an announced value, and then rechecks, sees that value
  // or a later one. This is how a reader learns that what it copied was being overwritten.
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

// Series 0 holds the statistics of whole runs, and the operators' follow.
constexpr uint64_t kRunSeries = 0;
inline uint64_t series_of(OperatorId op) { return uint64_t{op} + 1; }

// Separates the fields of a text. It occurs nowhere in valid UTF-8.
constexpr char kFieldSeparator = '\xff';

struct Counters {
  Cell sequence;  // Odd while totals, or the count of minutes, are being changed.
  Cell clears;    // Twice their number. While it is odd one has taken effect, but is not done.
  Cell operators;
  Cell text_bytes;
  Cell about;  // Where the text says what is being recorded: its start << 32 | its length.
  Cell fault_bytes;
  Cell oldest_run;  // The position of the oldest that is still whole. Position p has id p + 1.
  Cell minutes_written, oldest_minute;  // Positions likewise.
  Cell first_run_ns;                    // Or kAbsent.
  Cell anchor_ticks, anchor_wall_ns;    // One moment on both clocks.
  Cell ns_per_tick;                     // The bits of a double.
};

struct OperatorRecord {
  Cell parent;  // Or kAbsent.
  Cell index;   // Or kAbsent.
  Cell order;   // Counts from 1 as operators first start. Published after `inputs_*`.
  // Ranges of the text. A description is name, type, placement and then the sources; inputs are
  // five fields each: name, type, dimensions, scale and zero point.
  Cell description_at, description_bytes;
  Cell inputs_at, inputs_bytes;
};

// One cache line. `count` and `total_ns` only ever grow: `clear` notes where they stood.
struct Totals {
  Cell count, total_ns;
  Cell inverted_min_ns, max_ns;  // Inverted, so that zero stands for no sample.
  Cell octaves;                  // A bit for each octave of the histogram that is in use.
  // The last change that touched it, and what it held before. With these a reader takes back the
  // half of a run that a process had added when it was killed.
  Cell changed_in, count_before, total_ns_before;
};

// Where totals stood at some moment.
struct Mark {
  Cell count, total_ns;
};

// Totals of some of the runs. Timed runs are those whose operators were timed.
enum Subset : uint64_t { kFailedRuns, kTimedRuns, kSubsets };

// Histograms of runs besides the main one: of those that were cleared, then of each minute's.
// The first has two places in turn, so that a `clear` that is cut short spoils neither.
constexpr uint64_t kFirstMinuteSeries = 2;
inline uint64_t cleared_series(uint64_t clears) { return (clears + 1) / 2 % 2; }

struct MinuteRecord {
  Cell number;  // Since the Unix epoch.
  Cell series;  // How many of its row of marks are in use. They are of the minute's start.
};

// Set in the start of an event of which only the duration was measured.
constexpr uint64_t kStartUnknown = uint64_t{1} << 63;

enum RunFlag : uint64_t {
  kSampled = 1,
  kTruncated = 2,
  kNewShape = 4,
  kFirstRun = 8,
  kUsual = 16,      // Kept only to compare a slow run with.
  kAbandoned = 32,  // In flight when its process died. Only a snapshot has these.
};

struct RunRecord {
  Cell id, started_at_ns, duration_ns, thread, idle_ns, concurrency, flags;
  Cell cpu_ns, usual_ns;  // Or kAbsent.
  Cell shapes_hash;
  Cell events_at, event_count;
  // Its details are a tag, input shapes and an error, one after another, each in whole words.
  // A shape is the input's number, its rank, and its dimensions.
  Cell details_at, tag_bytes, shape_words, error_bytes;
};

// What a hook writes. It is read by another process only once its writer is dead.
struct Event {
  uint64_t start, end;  // In ticks.
  OperatorId op;
  uint32_t is_duration;  // Then `end` is nanoseconds, and `start` only places it among others.
};

// A run in flight. Its events are those of its scratch that start no earlier than it does.
struct FlightRecord {
  Cell is_active, start, thread, concurrency;
  Cell reached;  // The operator that started last, or kAbsent.
  Cell id;       // Or kAbsent until it ends. Once the totals count this id, it is not in flight.
  Cell tag_bytes, shape_words;
};

constexpr uint64_t words_for(uint64_t bytes) { return (bytes + 7) / 8; }

// Unsigned integers of `item_bytes` each, in the machine's byte order.
struct ArrayEntry {
  char name[40];
  uint32_t item_bytes, stride_bytes;
  uint64_t offset, count;
};

constexpr char kMagic[8] = "opscope";
// Arrays may come, move and grow within a version. It rises when one changes its meaning.
// A histogram's count is made of two arrays; see bucket_counts.h. In version 1 there are no low
// bytes, and the wide cell is the count.
constexpr uint64_t kBlockVersion = 2;
constexpr uint32_t kMaxArrays = 127;

struct Header {
  char magic[8];
  uint64_t version, array_count;
  ArrayEntry arrays[kMaxArrays];
};

}  // namespace opscope
