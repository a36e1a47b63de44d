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

// Only one thread at a time may use a History, and only while the block's sequence is odd.
class History {
 public:
  History(const Block& block, Statistics& side) : block_(block), side_(side) {}

  // Call this before the run is added to the totals.
  void add(uint64_t minute, uint64_t duration_ns) {
    // Runs may be committed in a different order than they ended. A run that ended in the previous
    // minute is counted in the current minute.
    if (!current_ || (minute != *current_ && minute + 1 != *current_)) open(minute);
    side_.add(series_, duration_ns);
  }

  void prefetch(uint64_t duration_ns) const { side_.prefetch(series_, duration_ns); }

  void clear() {
    Counters& counters = block_.counters[0];
    counters.oldest_minute.set(counters.minutes_written.get());
    current_.reset();
  }

 private:
  void open(uint64_t minute) {
    Counters& counters = block_.counters[0];
    const uint64_t position = counters.minutes_written.get(), row = position % block_.minutes.size;
    if (position - counters.oldest_minute.get() == block_.minutes.size) {
      // Tell readers before the oldest minute is overwritten.
      counters.oldest_minute.announce(counters.oldest_minute.get() + 1);
    }
    const uint64_t series_count = counters.operators.get() + 1;
    block_.minutes[row].number.set(minute);
    block_.minutes[row].series.set(series_count);
    set_marks(&block_.minute_marks[row * block_.totals.size], block_.totals.items, series_count);
    series_ = kFirstMinuteSeries + row;
    side_.reset_distribution(series_);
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
