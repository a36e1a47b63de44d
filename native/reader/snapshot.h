// Copies a block while it is being written, without a lock.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "reader/damaged_block.h"

namespace opscope {

using Column = std::vector<int64_t>;

// Totals, counters and runs all stand at the end of one and the same run, and every run is whole.
// A histogram may also hold runs that ended while it was being copied.
struct Snapshot {
  //   counters.*                 first_run_ns, runs_written, overwritten_runs, failed_runs,
  //                              timed_runs, timed_ns, lifetime_failed_runs
  //   operator.*                 as in the block
  //   totals.*                   count, total_ns, min_ns and max_ns of each series, since `clear`
  //   lifetime.count, .total_ns  the same, since the start
  //   histogram.*                size (how many buckets each series uses), then bucket and count
  //   cleared.*, cleared.histogram.*   the spread of the runs that `clear` forgot
  //   run.*, event.*             the ring, oldest first; `details` follows in the same order
  //   kept.run.*, kept.event.*   slow, usual and abandoned runs, in no order, some of them twice;
  //                              `reached` is an abandoned run's last operator
  //   minute.*                   number; count and total_ns for each series of each minute; min_ns,
  //                              max_ns and histogram.* for each minute's runs
  std::map<std::string, Column> columns;
  std::string text, details, kept_details, about, fault;
};

struct Request {
  uint64_t since = 0;        // Leaves out the ring's runs with ids up to this.
  bool status_only = false;  // Leaves out the ring, all events, history and operators' histograms.
  bool writer_is_dead = false;
};

// Throws DamagedBlock if the block is not sound.
Snapshot take_snapshot(const std::byte* block, size_t size, const Request& request);

}  // namespace opscope
