// Takes a snapshot: a consistent copy of a block, made without a lock while the recorder may still
// be writing. src/opscope/_binding/snapshot.pxi passes the snapshot on to Python.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "reader/damaged_block.h"

namespace opscope {

using Column = std::vector<int64_t>;

// The totals, counters and runs all describe the moment just after one commit, and no run is torn.
// A histogram may also include runs that were committed while it was being copied.
struct Snapshot {
  // The columns, by name:
  //   counters.*                 first_run_ns, runs_written, overwritten_runs, failed_runs,
  //                              timed_runs, timed_ns, lifetime_failed_runs, minutes_written
  //   operator.*                 the fields of OperatorRecord
  //   totals.*                   count, total_ns, min_ns, max_ns and octaves of each series, since
  //                              the last `clear`
  //   lifetime.count, .total_ns  the totals of each series since recording began
  //   histogram.*                size (how many buckets each series uses), then bucket and count
  //   cleared.*, cleared.histogram.*   the distribution of the runs that `clear` removed
  //   run.*, event.*             the ring, oldest run first; `details` is in the same order
  //   kept.run.*, kept.event.*   slow, usual and abandoned runs, in no order; a run may appear more
  //                              than once; `reached` is the last operator an abandoned run started
  //   minute.*                   number; count and total_ns for each series of each minute; min_ns,
  //                              max_ns and histogram.* for each minute's runs
  std::map<std::string, Column> columns;
  std::string text, details, kept_details, about, fault;
};

struct Request {
  uint64_t since = 0;  // Leaves out the ring's runs whose ids are at most this.
  // A quick read. It leaves out the ring, all events, the history and the operators' histograms.
  bool status_only = false;
  bool writer_is_dead = false;
};

// Throws DamagedBlock if the block is not valid.
Snapshot take_snapshot(const std::byte* block, size_t size, const Request& request);

}  // namespace opscope
