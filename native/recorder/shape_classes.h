// Sorts runs into shape classes, and adds them to their class's statistics. A class is the shapes
// of a run's inputs, with each dimension rounded up to a power of two. The block has room for a
// fixed number of classes, and its last class takes all runs that found no room.
//
// A class has a row with its operators' times. Class 0 has none: a reader finds its times by taking
// the other rows from the operators' totals. So a model with one shape pays nothing for an
// operator.
#pragma once

#include <cstdint>

#include "recorder/block.h"
#include "recorder/run.h"
#include "recorder/statistics.h"

namespace opscope {

// Only one thread at a time may use a ShapeClasses.
class ShapeClasses {
 public:
  explicit ShapeClasses(const Block& block)
      : statistics_(block.classes.totals.items, block.class_histograms.counts()), block_(block) {}

  // Returns the run's class. It adds one if there is room, but not for a failed run, whose shapes
  // may be nonsense.
  uint64_t class_of(const Run& run) {
    return latest_ != kAbsent && run.size_.shape_class == latest_key_ ? latest_ : search(run);
  }

  void prefetch(uint64_t duration_ns) const {
    if (latest_ != kAbsent) statistics_.prefetch(latest_, duration_ns);
  }

  // Call this inside a change of the block. Returns the class's row, or null for class 0. The
  // caller adds the run's events to the row.
  Cell* add(uint64_t number, uint64_t change, uint64_t duration_ns) {
    statistics_.begin_change(change);
    statistics_.add(number, duration_ns);
    return number ? block_.class_row(number) : nullptr;
  }

  // Takes the session's runs out of the histograms and the rows.
  void clear(const Baseline& baseline);

 private:
  uint64_t search(const Run& run);
  void describe(uint64_t number, const Run& run);

  uint64_t latest_ = kAbsent, latest_key_ = 0;
  Statistics statistics_;
  const Block& block_;
};

}  // namespace opscope
