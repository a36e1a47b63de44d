// The state and the steps of one attempt to take a snapshot. `read_totals` must be called first. It
// determines the snapshot's last run, and the other steps read the block as of that run.
#pragma once

#include <string>

#include "reader/block_view.h"
#include "reader/snapshot.h"

namespace opscope {

struct Reading {
  const BlockView& block;
  const Request& request;
  Snapshot snapshot{};
  // What `read_totals` saw of the Counters.
  uint64_t clears = 0, session_first_run = 0, session_first_minute = 0;
  // By series, the two fields of a Mark: what the earlier sessions left, and the totals of all
  // sessions in the form that the history's marks have.
  Column earlier[2]{}, latest_marks[2]{};
  Column earlier_classes{}, latest_class_marks{};   // The same by shape class, for the counts.
  Column earlier_subsets{}, latest_subset_marks{};  // The same for the kSubsetMarks.

  // True if the writer was killed or stopped inside `clear`. The snapshot must then leave out the
  // data that `clear` had not yet removed.
  bool is_half_cleared() const { return clears % 2; }
  bool is_of_one_session() const { return request.baseline; }
  const Baseline& baseline() const {
    static const Baseline none;
    return request.baseline ? *request.baseline : none;
  }

  Column& column(const std::string& name) { return snapshot.columns[name]; }
  uint64_t counter(const std::string& name) { return column("counters." + name).front(); }
  void set_counter(const std::string& name, uint64_t value) {
    column("counters." + name) = {static_cast<int64_t>(value)};
  }
  uint64_t series_count() { return column("lifetime.count").size(); }
};

inline void append(Column& column, const ArrayView& array, uint64_t position, uint64_t count) {
  array.for_each_wrapped(position, count, [&](uint64_t value) { column.push_back(value); });
}

void read_totals(Reading& reading);
void read_histograms(Reading& reading);
void read_history(Reading& reading);
void read_ring(Reading& reading);
void read_records(Reading& reading);
void read_kept_runs(Reading& reading);
void read_flights(Reading& reading);

}  // namespace opscope
