// Writes one session's runs to one block. A recorder (recorder.h) has one Writer at a time. Only
// one thread at a time may use a Writer, but any thread may read its block.
#pragma once

#include <cstdint>
#include <memory>

#include "recorder/baseline.h"
#include "recorder/block.h"
#include "recorder/flights.h"
#include "recorder/history.h"
#include "recorder/ring.h"
#include "recorder/run.h"
#include "recorder/shape_classes.h"
#include "recorder/slow_runs.h"
#include "recorder/statistics.h"
#include "recorder/storage.h"

namespace opscope {

// What the recorder has worked out about a finished run.
struct Outcome {
  Ticks end;
  uint64_t id, duration_ns;
  ThreadUse use;
  uint64_t usual_ns, flags;
  bool may_be_kept;  // As a slow run.
};

class Writer {
 public:
  // Takes the block over for this session. `lease` is null for a block in private memory.
  Writer(std::unique_ptr<Block> block, std::unique_ptr<Lease> lease, uint64_t session,
         bool timing_slows_runs);
  ~Writer();

  const Block& block() const { return *block_; }
  const Baseline& baseline() const { return baseline_; }
  const Lease* lease() const { return lease_.get(); }
  uint64_t first_position() const { return first_position_; }
  uint64_t own_runs() const { return block_->runs_written() - first_position_; }

  // Whether another process has replaced the block's file. Readers see nothing that is written to
  // the block after that.
  bool is_taken() const { return counters_.is_taken.get(); }
  // Call this before each run. Returns false if the session must move to another block.
  bool keep_lease() noexcept;
  Flight take_flight() { return flights_.take(); }

  // A real model evicts all the data that a commit needs, so each access is a cache miss and a TLB
  // miss. Call this as early as possible, so that the misses overlap.
  void prefetch(uint64_t duration_ns) const;
  void commit(const Run& run, const Outcome& outcome);
  const RunRecord* usual_run_for(const RunRecord& run) const {
    return slow_runs_.usual_run_for(run);
  }
  void clear();

  // Call this in the child of a fork. Nothing but the destructor may be called afterwards.
  void leave_to_parent() noexcept;

 private:
  void add_to_statistics(const Run& run, const RunRecord& record, uint64_t minute);
  void add_to_row(Cell* row, const Run& run);
  void anchor();
  uint64_t wall_ns_at(Ticks ticks);

  const std::unique_ptr<Block> block_;
  const std::unique_ptr<Lease> lease_;
  const Baseline baseline_;  // Before the members that read the block, because it mends the block.
  Counters& counters_;
  const uint64_t session_, pid_, host_, first_position_;
  const bool has_fragile_lease_;
  Ticks anchored_at_ = 0, renewed_at_ = 0;
  Statistics statistics_, side_statistics_;
  ShapeClasses classes_;
  Ring ring_;
  History history_;
  Flights flights_;
  SlowRuns slow_runs_;
};

}  // namespace opscope
