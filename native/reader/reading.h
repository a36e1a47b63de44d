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
  Snapshot snapshot;
  uint64_t clears = 0;  // The value of Counters::clears that `read_totals` saw.

  // True if the writer was killed or stopped inside `clear`. The snapshot must then leave out the
  // data that `clear` had not yet removed.
  bool is_half_cleared() const { return clears % 2; }

  Column& column(const std::string& name) { return snapshot.columns[name]; }
  uint64_t counter(const std::string& name) { return column("counters." + name).front(); }
  uint64_t series_count() { return column("lifetime.count").size(); }
};

template <class T>
void append(Column& column, const ArrayView<T>& array, uint64_t position, uint64_t count) {
  array.for_each_wrapped(position, count, [&](const T& cell) { column.push_back(cell.get()); });
}

void read_totals(Reading& reading);
void read_histograms(Reading& reading);
void read_history(Reading& reading);
void read_ring(Reading& reading);
void read_kept_runs(Reading& reading);
void read_abandoned_runs(Reading& reading);

}  // namespace opscope
