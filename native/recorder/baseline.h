// What a block held when a session took it over. The block counts on for all of its sessions, so
// the session's own figures are the block's minus these. A Baseline is private to its process, and
// never changes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "recorder/layout.h"

namespace opscope {

// A copy of the buckets of one histogram that are not empty.
class SavedHistogram {
 public:
  bool is_empty() const { return entries_.empty(); }

  // Call this in the order of the buckets.
  void append(uint64_t bucket, uint64_t count) { entries_.push_back(bucket << kCountBits | count); }

  // Returns the bucket's count, or `most` if that is less.
  uint64_t at_most(uint64_t most, uint64_t bucket) const {
    const auto found = std::lower_bound(entries_.begin(), entries_.end(), bucket << kCountBits);
    if (found == entries_.end() || *found >> kCountBits != bucket) return 0;
    return std::min(most, *found ^ bucket << kCountBits);
  }

 private:
  static constexpr int kCountBits = 48;
  std::vector<uint64_t> entries_;
};

struct Baseline {
  struct Series {
    uint64_t count = 0, total_ns = 0;  // Including the runs that were cleared.
    SavedHistogram histogram;
  };

  struct Class {
    uint64_t in_row(uint64_t series) const { return series < row.size() ? row[series] : 0; }

    Series runs;
    std::vector<uint64_t> row;
  };

  const Class& of_class(uint64_t number) const {
    return number < classes.size() ? classes[number] : no_class;
  }
  // An operator that the block did not have yet has an empty baseline.
  const Series& of(uint64_t number) const { return number < series.size() ? series[number] : none; }

  std::vector<Series> series;
  Series none;
  std::vector<Class> classes;
  Class no_class;
  uint64_t subset_runs[kSubsets] = {};
  // Of the runs that were cleared, and of the latest minute, which the session may continue.
  SavedHistogram cleared, last_minute;
};

}  // namespace opscope
