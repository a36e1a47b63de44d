// Records the latency and each operator's time for each minute. A minute stores the totals as they
// were at its start, and a reader subtracts them from the next minute's. So the only work for each
// run is to add its duration to the current minute's histogram.
#pragma once

#include <cstdint>
#include <optional>

#include "recorder/block.h"
#include "recorder/statistics.h"

namespace opscope {

constexpr uint64_t kMinuteNs = 60'000'000'000;

// The side series of the latest minute, if the history has any minute.
inline std::optional<uint64_t> last_minute_series(const Block& block) {
  const uint64_t written = block.counters[0].minutes_written.get();
  if (written == block.counters[0].oldest_minute.get()) return std::nullopt;
  return kFirstMinuteSeries + (written - 1) % block.minutes.size;
}

// Only one thread at a time may use a History, and only while the block's sequence is odd.
class History {
 public:
  History(const Block& block, Statistics& side) : block_(block), side_(side) { resume(); }

  // Call this before the run is added to the totals.
  void add(uint64_t minute, uint64_t duration_ns) {
    // Runs may be committed in a different order than they ended. A run that ended in the previous
    // minute is counted in the current minute.
    if (!current_ || (minute != *current_ && minute + 1 != *current_)) open(minute);
    side_.add(series_, duration_ns);
  }

  void prefetch(uint64_t duration_ns) const { side_.prefetch(series_, duration_ns); }

  // Goes on with the block's latest minute. So many short sessions do not use up the history.
  void resume() {
    const std::optional<uint64_t> series = last_minute_series(block_);
    current_.reset();
    if (!series) return;
    series_ = *series;
    current_ = block_.minutes[series_ - kFirstMinuteSeries].number.get();
  }

 private:
  void open(uint64_t minute) {
    Counters& counters = block_.counters[0];
    const uint64_t position = counters.minutes_written.get(), row = position % block_.minutes.size;
    if (position - counters.oldest_minute.get() == block_.minutes.size) {
      // Tell readers before the oldest minute is overwritten.
      counters.oldest_minute.announce(counters.oldest_minute.get() + 1);
    }
    const TotalsStore& series = block_.series;
    block_.minutes[row].number.set(minute);
    block_.minutes[row].series.set(block_.series_count());
    for (uint64_t i = 0; i < block_.series_count(); ++i) {
      set_difference(block_.minute_marks[row * series.totals.size + i], series.totals[i],
                     series.cleared[i]);
    }
    for (uint64_t i = 0; i < block_.sizes.classes; ++i) {
      block_.minute_classes[row * block_.sizes.classes + i].set(
          block_.classes.totals[i].count.get() - block_.classes.cleared[i].count.get());
    }
    const TotalsStore& subsets = block_.subsets;
    Cell* const marks = &block_.minute_subsets[row * kSubsetMarks];
    for (uint64_t i = 0; i < kSubsets; ++i)
      marks[i].set(subsets.totals[i].count.get() - subsets.cleared[i].count.get());
    marks[kSubsets].set(subsets.totals[kTimedRuns].total_ns.get() -
                        subsets.cleared[kTimedRuns].total_ns.get());
    if (!counters.first_minute.get()) counters.first_minute.set(minute);
    series_ = kFirstMinuteSeries + row;
    side_.reset_distribution(series_);
    block_.side_earlier[series_].inverted_min_ns.set(0);
    block_.side_earlier[series_].max_ns.set(0);
    // Published last, so that a process that is killed here leaves no half-written minute.
    counters.minutes_written.publish(position + 1);
    current_ = minute;
  }

  const Block& block_;
  Statistics& side_;
  std::optional<uint64_t> current_;
  uint64_t series_ = 0;
};

}  // namespace opscope
