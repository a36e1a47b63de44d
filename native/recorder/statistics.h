// Updates the statistics of many series of durations. Each series has exact totals and a histogram.
#pragma once

#include <cstdint>

#include "recorder/bucket_counts.h"
#include "recorder/histogram.h"
#include "recorder/layout.h"

namespace opscope {

// A view of zero-initialised memory that the caller owns. Only one thread at a time may use it.
class Statistics {
 public:
  Statistics(Totals* totals, BucketCounts histograms) : totals_(totals), histograms_(histograms) {}

  // Sets the sequence number that later additions write to their undo records; see Totals.
  void begin_change(uint64_t sequence) { change_ = sequence; }

  void add(uint64_t series, uint64_t ns) {
    const uint64_t bucket = bucket_of(ns);
    histograms_.add_one(histogram_cell(series, bucket));
    accumulate(totals_[series], 1, ns, ~ns, ns, uint64_t{1} << bucket / kBucketsPerOctave);
  }

  void prefetch(uint64_t series, uint64_t ns) const {
    histograms_.prefetch(histogram_cell(series, bucket_of(ns)));
    opscope::prefetch(&totals_[series]);
  }

  // Adds to totals that have no histogram.
  void add(Totals& totals, uint64_t ns) { accumulate(totals, 1, ns, 0, 0, 0); }

  void merge(uint64_t series, const Statistics& other, uint64_t other_series) {
    const Totals& theirs = other.totals_[other_series];
    if (theirs.octaves.get() == 0) return;
    for_each_bucket(theirs.octaves.get(), [&](uint64_t bucket) {
      histograms_.add(histogram_cell(series, bucket),
                      other.histograms_.get(histogram_cell(other_series, bucket)));
    });
    accumulate(totals_[series], theirs.count.get(), theirs.total_ns.get(),
               theirs.inverted_min_ns.get(), theirs.max_ns.get(), theirs.octaves.get());
  }

  // Empties the histogram, the minimum and the maximum. `count` and `total_ns` are not changed.
  void reset_distribution(uint64_t series) {
    Totals& totals = totals_[series];
    for_each_bucket(totals.octaves.get(),
                    [&](uint64_t bucket) { histograms_.forget(histogram_cell(series, bucket)); });
    for (Cell* cell : {&totals.inverted_min_ns, &totals.max_ns, &totals.octaves}) cell->set(0);
  }

 private:
  void accumulate(Totals& totals, uint64_t count, uint64_t total_ns, uint64_t inverted_min_ns,
                  uint64_t max_ns, uint64_t octaves) const {
    const uint64_t count_before = totals.count.get(), total_ns_before = totals.total_ns.get();
    if (totals.changed_in.get() != change_) {
      // Write the undo record. A reader uses it only after this thread has stopped, so compiler
      // fences are enough to keep the stores in order.
      totals.count_before.set(count_before);
      totals.total_ns_before.set(total_ns_before);
      std::atomic_signal_fence(std::memory_order_seq_cst);
      totals.changed_in.set(change_);
      std::atomic_signal_fence(std::memory_order_seq_cst);
    }
    totals.count.set(count_before + count);
    totals.total_ns.set(total_ns_before + total_ns);
    if (inverted_min_ns > totals.inverted_min_ns.get()) totals.inverted_min_ns.set(inverted_min_ns);
    if (max_ns > totals.max_ns.get()) totals.max_ns.set(max_ns);
    if (octaves & ~totals.octaves.get()) totals.octaves.set(totals.octaves.get() | octaves);
  }

  uint64_t change_ = 0;
  Totals* totals_;
  BucketCounts histograms_;
};

// Saves the current values of `count` totals in `marks`.
inline void set_marks(Mark* marks, const Totals* totals, uint64_t count) {
  for (uint64_t i = 0; i < count; ++i) {
    marks[i].count.set(totals[i].count.get());
    marks[i].total_ns.set(totals[i].total_ns.get());
  }
}

}  // namespace opscope
