// A run in flight: the scratch into which hooks write ticks. Nothing in it is shared, and the
// recorder reuses it, so a run allocates only when it is longer than every one before.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "recorder/block.h"
#include "recorder/clock.h"
#include "recorder/statistics.h"
#include "recorder/usual.h"

namespace opscope {

struct Span {
  uint64_t start_ns, duration_ns;
};

// Both ends are measured from the run's start, so rounding never lets a child outlast its parent.
inline Span span_within(Ticks run_start, const Event& event, double ns_per_tick) {
  const uint64_t start_ns = elapsed_ns(run_start, event.start, ns_per_tick);
  if (event.is_duration) return {start_ns | kStartUnknown, event.end};
  return {start_ns, std::max(elapsed_ns(run_start, event.end, ns_per_tick), start_ns) - start_ns};
}

class alignas(64) Run {
 public:
  Run(const Block& block, const Usual& usual) : block_(block), usual_(usual) {}

  // Call it as an operator starts. Should the process die, this is what the run had reached.
  void reach(OperatorId op) noexcept { reached_->set(op); }

  // The hot path. Call it as an operator ends, so children come before their parent.
  // An operator for which the table had no room is left to the remainder.
  void add(OperatorId op, Ticks start, Ticks end) noexcept { append({start, end, op, false}); }

  // For an operator whose duration the runtime reports, without a start. It began after `after`.
  void add_duration(OperatorId op, Ticks after, uint64_t duration_ns) noexcept {
    append({after, duration_ns, op, true});
  }

  // Whether it is this run's turn to have its operators timed.
  bool is_timed() const { return timed_; }
  // For a run whose operators could not be timed after all, before any has been added.
  void forgo_timing() noexcept { timed_ = false; }

  // What does not fit the limits in block.h is left out.
  void set_tag(std::string_view tag) noexcept;
  void set_error(std::string_view error) noexcept;
  void add_input(uint64_t number, const intptr_t* shape, size_t rank) noexcept;

  // Starts the run's clock. Call it last, so that describing a run is no part of its duration.
  void start() noexcept;

  // For hooks that learn an operator's parent only by being inside it.
  OperatorId enclosing = kNoOperator;

 private:
  friend class Recorder;
  friend class Ring;

  // Statistics of the events for which a very long run had no room.
  struct Overflow {
    explicit Overflow(const Block& block);
    Pages totals, wide_counts, low_counts;
    Statistics statistics;
  };

  void append(Event event) noexcept {
    if (event.op == kNoOperator || (next_ == limit_ && !make_room())) return;
    Event& place = *next_++;
    place.end = event.end;
    place.op = event.op;
    place.is_duration = event.is_duration;
    // Its start is what makes it this run's, should the process be killed, so that comes last.
    std::atomic_signal_fence(std::memory_order_seq_cst);
    place.start = event.start;
  }

  Span span_of(const Event& event) const {
    // Another run's operator may come before this one's start.
    if (mingled_) return {0, elapsed_ns(event.start, event.end)};
    return span_within(start_.get(), event, detail::clock.ns_per_tick);
  }

  uint64_t idle_ns() const {
    if (!follows_another_) return kAbsent;
    return idle_since_ ? elapsed_ns(*idle_since_, start_.get()) : 0;
  }

  uint64_t event_count() const { return next_ - first_; }
  void take_flight(uint64_t number) noexcept;
  void describe_flight() noexcept;
  uint64_t cpu_ns_until(Ticks end) const noexcept;
  void disown() noexcept;
  bool make_room() noexcept;
  bool grow() noexcept;
  bool spill() noexcept;
  void reset() noexcept;

  // All that a hook touches is in the first cache line.
  Event* next_ = nullptr;
  Event* limit_ = nullptr;
  Cell* reached_ = &unseen_;
  Cell unseen_{};
  Event* first_ = nullptr;  // Of its flight's events, or of its own.
  std::unique_ptr<Event[]> own_events_;
  uint64_t own_capacity_ = 0;
  std::unique_ptr<Overflow> overflow_;
  const Block& block_;
  const Usual& usual_;
  // With a flight, its scratch is in the block for as long as it fits there.
  std::optional<uint64_t> flight_;

  // Relaxed: a mingled run's other threads may load it while it is set, but never use the value.
  BasicCell<Ticks> start_{};
  std::optional<Ticks> idle_since_;  // The end of the run before, unless that was still going.
  uint64_t thread_ = 0, concurrency_ = 0, forks_ = 0, serial_ = 0;
  std::optional<uintptr_t> key_;
  bool follows_another_ = false, timed_ = false, failed_ = false;
  bool watched_ = false;                             // It comes soon after an outlier.
  bool lost_events_ = false, lost_details_ = false;  // For want of memory.
  bool mingled_ = false;  // Its events cannot be told from another run's.

  std::string tag_, error_;
  std::vector<uint64_t> shapes_;
  uint64_t elements_ = 0, shapes_hash_ = 0;  // Over all of its inputs.
  int64_t cpu_start_ns_ = -1;
};

}  // namespace opscope
