// A run in flight. Hooks append events to the run's scratch, which is an array of events in ticks.
// When the run is over, Recorder::end (recorder.cc) commits it.
//
// A Run has no lock. One thread writes to it, or, if it has a key, several threads write under the
// recorder's lock. The recorder reuses Run objects, so a scratch grows only for a run that has more
// events than that scratch has held before.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "recorder/block.h"
#include "recorder/clock.h"
#include "recorder/described_runs.h"
#include "recorder/flights.h"
#include "recorder/input_size.h"
#include "recorder/statistics.h"
#include "recorder/thread_watch.h"
#include "recorder/usual.h"

namespace opscope {

// Converts an event to nanoseconds. Its start and its end are both measured from the run's start,
// so rounding never makes a child operator end after its parent.
inline Span span_within(Ticks run_start, const Event& event, double ns_per_tick) {
  const uint64_t start_ns = elapsed_ns(run_start, event.start, ns_per_tick);
  if (event.is_duration) return {start_ns | kStartUnknown, event.end};
  return {start_ns, std::max(elapsed_ns(run_start, event.end, ns_per_tick), start_ns) - start_ns};
}

class alignas(64) Run {
 public:
  // `block` is the recorder's current block, which can change during a run.
  Run(const std::atomic<const Block*>& block, const Usual& usual, const DescribedRuns& described)
      : block_(block), usual_(usual), described_(described) {}

  // Call this when an operator starts. If the process dies, a reader can tell which operator the
  // run had reached.
  void reach(OperatorId op) noexcept { reached_->set(op); }

  // The hot path. Call this when an operator ends, so a child's event comes before its parent's.
  // `op` is kNoOperator if the operator table was full. The event is then dropped, and its time
  // counts towards its parent, or as time outside the operators.
  void add(OperatorId op, Ticks start, Ticks end) noexcept { append({start, end, op, false}); }

  // For an operator whose runtime reports a duration but no start time. `after` is a moment during
  // the run, and only orders this event among the others.
  void add_duration(OperatorId op, Ticks after, uint64_t duration_ns) noexcept {
    append({after, duration_ns, op, true});
  }

  // Whether this run's operators are to be timed. One run in every `sample_every` is timed.
  bool is_timed() const { return timed_; }
  // Marks the run as not timed, when timing turns out to be impossible. Call this only before any
  // event has been added.
  void forgo_timing() noexcept { timed_ = false; }

  // For a described run; see described_runs.h. After an operator's call for which `wants_call` is
  // true, the hook passes that call's inputs and outputs to `add_call`. A child comes before its
  // parent. While `wants_arena`, the hook may also call `note_arena`, of which the largest value
  // counts. A hook that cannot describe a call right calls `forgo_description`.
  bool is_described() const { return describing_ != Describing::kNothing; }
  bool wants_call(OperatorId op) const {
    return describing_ == Describing::kCalls && calls_ && !calls_->has(op);
  }
  void add_call(OperatorId op, const std::vector<TensorDescription>& tensors) noexcept;
  void note_arena(uint64_t bytes) noexcept;
  bool wants_arena() const {
    return describing_ == Describing::kCalls || (is_described() && arena_bytes_ == kAbsent);
  }
  void forgo_description() noexcept { calls_.reset(); }

  // These three leave out whatever exceeds the size limits in block.h.
  void set_tag(std::string_view tag) noexcept;
  void set_error(std::string_view error) noexcept;
  void add_input(uint64_t number, const intptr_t* shape, size_t rank) noexcept;
  void set_trace_id(uint64_t high, uint64_t low) noexcept {
    trace_id_ = {high, low};
    is_traced_ = true;
  }
  // Says that the caller will ask Recorder::end for a RunSummary. The run's CPU time is then always
  // measured. Call this before `start`.
  void want_summary() noexcept { wants_summary_ = true; }
  bool wants_summary() const { return wants_summary_; }
  void note_strided_input() noexcept { is_strided_ = true; }
  // The run leaves its outputs on a device, so it may end as soon as the work has been launched.
  void note_launch_only() noexcept { is_launch_only_ = true; }

  // Takes the run's start time. Call this after `set_tag` and `add_input`, so that they do not
  // count towards the run's duration.
  void start() noexcept;

  // The operator that is executing. It is the parent of any operator that starts inside it. Hooks
  // that cannot know an operator's parent in advance keep this up to date.
  OperatorId enclosing = kNoOperator;

 private:
  friend class Recorder;
  friend class Ring;
  friend class ShapeClasses;
  friend class Summarizer;
  friend class Writer;

  // Statistics of the events for which a very long run had no room.
  struct Overflow {
    explicit Overflow(const Block& block);
    const uint64_t series_count;
    Pages totals, low, owners, carries;
    Statistics statistics;
  };

  void append(Event event) noexcept {
    if (event.op == kNoOperator || (next_ == limit_ && !make_room())) return;
    Event& place = *next_++;
    place.end = event.end;
    place.op = event.op;
    place.is_duration = event.is_duration;
    // If the process is killed, a reader uses `start` to decide whether the event belongs to this
    // run. So `start` is written last, and the fence stops the compiler from reordering the stores.
    std::atomic_signal_fence(std::memory_order_seq_cst);
    place.start = event.start;
  }

  Span span_of(const Event& event) const {
    // A run that shares its key also holds events of other runs, which may have started earlier.
    if (shares_key_) return {0, elapsed_ns(event.start, event.end)};
    return span_within(start_.get(), event, detail::clock.ns_per_tick);
  }

  uint64_t idle_ns() const {
    if (!follows_another_) return kAbsent;
    return idle_since_ ? elapsed_ns(*idle_since_, start_.get()) : 0;
  }

  uint64_t trace_flag() const { return is_traced_ ? uint64_t{kTraced} : 0; }
  uint64_t event_count() const { return next_ - first_; }
  bool has_called_no_operator() const {
    return timed_ && !event_count() && !(failed_ || overflow_ || lost_events_ || shares_key_);
  }
  const Block& block() const { return *block_.load(std::memory_order_acquire); }
  void begin_description() noexcept;
  void take_flight(Flight flight) noexcept;
  void describe_flight(uint64_t usual_ns) noexcept;
  ThreadUse use_until(Ticks end) const noexcept;
  void detach_after_fork() noexcept;
  bool make_room() noexcept;
  bool grow() noexcept;
  bool spill() noexcept;
  void reset() noexcept;

  // The members that a hook uses on its fast path are all in the first cache line.
  Describing describing_ = Describing::kNothing;
  Event* next_ = nullptr;
  Event* limit_ = nullptr;
  Cell* reached_ = &dummy_reached_;
  Cell dummy_reached_{};
  Event* first_ = nullptr;  // The start of the scratch: in the flight, or in `own_events_`.
  std::unique_ptr<Event[]> own_events_;
  uint64_t own_capacity_ = 0;
  std::unique_ptr<Overflow> overflow_;
  const std::atomic<const Block*>& block_;
  const Usual& usual_;
  const DescribedRuns& described_;
  // The run's flight, if it has one; see FlightRecord. The scratch is then in the block, until the
  // events no longer fit there.
  Flight flight_;

  // Relaxed: the threads of a run that shares its key may load this while it is being set, but they
  // never use the value.
  BasicCell<Ticks> start_{};
  // When the previous run ended. Empty if another run was still in flight when this run began.
  std::optional<Ticks> idle_since_;
  uint64_t thread_ = 0, concurrency_ = 0, forks_ = 0, serial_ = 0;
  std::optional<uintptr_t> key_;
  bool follows_another_ = false, timed_ = false, failed_ = false, is_strided_ = false;
  bool is_launch_only_ = false, is_replayed_ = false, is_traced_ = false, wants_summary_ = false;
  bool follows_outlier_ = false;                     // The run began soon after an outlier.
  bool lost_events_ = false, lost_details_ = false;  // Lost because memory ran out.
  bool shares_key_ = false;  // Another run had the same key, so their events cannot be told apart.

  std::string tag_, error_;
  std::vector<uint64_t> shapes_;
  InputSize size_;
  ThreadWatch watch_;

  // These two have a meaning only in a described run.
  std::unique_ptr<CallLog> calls_;  // Null if the description has failed.
  uint64_t arena_bytes_ = kAbsent;

  std::array<uint64_t, kTraceIdWords> trace_id_{};  // Only if `is_traced_`.
};

}  // namespace opscope
