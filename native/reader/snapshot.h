// Takes a snapshot: a consistent copy of a block, made without a lock while the recorder may still
// be writing. src/opscope/_binding/snapshot.pxi passes the snapshot on to Python.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "reader/damaged_block.h"
#include "recorder/baseline.h"

namespace opscope {

using Column = std::vector<int64_t>;

// The totals, counters and runs all describe the moment just after one commit, and no run is torn.
// A histogram may also include runs that were committed while it was being copied.
struct Snapshot {
  // The columns, by name:
  //   counters.*                 first_run_ns, runs_written, overwritten_runs, timed_ns,
  //                              minutes_written, first_minute, used_at_ns, cleared_runs, slot,
  //                              session, process, host; failed_runs, timed_runs, replayed_runs
  //                              and launch_only_runs, each also with the prefix lifetime_
  //   operator.*                 the fields of OperatorRecord
  //   totals.*                   count, total_ns, min_ns, max_ns and octaves of each series, since
  //                              the last `clear`
  //   lifetime.count, .total_ns  the totals of each series since recording began
  //   histogram.*                size (how many buckets each series uses), then bucket and count
  //   cleared.*, cleared.histogram.*   the distribution of the runs that `clear` removed
  //   class.*                    for each shape class, like totals.*, lifetime.* and histogram.*.
  //                              `rows` has the row of each class whose count is not 0
  //   described.*                bytes and arena_bytes of each described run
  //   run.*, event.*             the ring, oldest run first. A run's `host` is an index into the
  //                              text `hosts`, or -1
  //   kept.run.*, kept.event.*   slow, usual, abandoned and unfinished runs, in no order. A run may
  //                              appear more than once. `reached` is the last operator that an
  //                              abandoned or unfinished run started
  //   minute.*                   number; count and total_ns for each series of each minute; min_ns,
  //                              max_ns and histogram.* for each minute's runs; classes, with
  //                              the runs of each shape class; subsets, with the kSubsetMarks
  std::map<std::string, Column> columns;
  // The texts, by name: text, input_names, hosts, about, fault, cut, class.shapes and
  // described.text; and details and kept.details, which are in the order of their runs.
  std::map<std::string, std::string> texts;
};

struct Request {
  uint64_t since = 0;  // Leaves out the ring's runs before this position.
  // A quick read. It leaves out the ring, all events, the history and the operators' histograms.
  bool status_only = false;
  // The session that the caller has found to be dead; see `session_in`. Another may have taken the
  // block over since then.
  std::optional<uint64_t> dead_session{};
  // Set by the block's own session, to get only its part of the block.
  const Baseline* baseline = nullptr;
  // Reads the ring's runs without their events, also in a quick read. That includes the runs that
  // were cleared, or evicted for their events, as long as their records and details are whole.
  bool records_only = false;
};

// Both throw DamagedBlock if the block is not valid.
// Returns the id of the block's latest session. Call it before asking whether the block is in use.
uint64_t session_in(const std::byte* block, size_t size);
Snapshot take_snapshot(const std::byte* block, size_t size, const Request& request);

}  // namespace opscope
