// Latency and each operator's time by the minute. A minute holds where the totals stood at its
// start, so a run pays only for its own histogram, and a reader subtracts.
#pragma once

#include <cstdint>
#include <optional>

#include "recorder/block.h"
#include "recorder/statistics.h"

namespace opscope {

constexpr uint64_t kMinuteNs = 60'000'000'000;

// One thread at a time may use it, while the block's sequence is odd.
class History {
 public:
  History(const Block& block, Statistics& side) : block_(block), side_(side) {}

  // Call it before the run is added to the totals.
  void add(uint64_t minute, uint64_t duration_ns) {
    // Around the turn of a minute, runs need not get here in the order of their ends.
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
      counters.oldest_minute.announce(counters.oldest_minute.get() + 1);  // Before overwriting it.
    }
    const uint64_t series_count = counters.operators.get() + 1;
    block_.minutes[row].number.set(minute);
    block_.minutes[row].series.set(series_count);
    set_marks(&block_.minute_marks[row * block_.totals.size], block_.totals.items, series_count);
    series_ = kFirstMinuteSeries + row;
    side_.reset_distribution(series_);
    counters.minutes_written.publish(position + 1);  // Last, in case the process is killed.
    current_ = minute;
  }

  const Block& block_;
  Statistics& side_;
  std::optional<uint64_t> current_;
  uint64_t series_ = 0;
};

}  // namespace opscope
