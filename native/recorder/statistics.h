// Updates the statistics of many series of durations. Each series has exact totals and a histogram.
#pragma once

#include <cstdint>

#include "recorder/baseline.h"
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
    accumulate(totals_[series], 1, ns, ~ns, ns, uint64_t{1} << bucket / kBucketsPerOctave);
    histograms_.add_one(series, bucket);
  }

  void prefetch(uint64_t series, uint64_t ns) const {
    histograms_.prefetch(series, bucket_of(ns));
    opscope::prefetch(&totals_[series]);
  }

  // Adds to totals that have no histogram.
  void add(Totals& totals, uint64_t ns) { accumulate(totals, 1, ns, 0, 0, 0); }

  // Adds a series of `other`, without the samples in `except`.
  void merge(uint64_t series, const Statistics& other, uint64_t other_series,
             const SavedHistogram& except = {}) {
    const Totals& theirs = other.totals_[other_series];
    if (theirs.octaves.get() == 0) return;
    // The octaves come first. If the process is killed here, they cover every bucket in use.
    accumulate(totals_[series], theirs.count.get(), theirs.total_ns.get(),
               theirs.inverted_min_ns.get(), theirs.max_ns.get(), theirs.octaves.get());
    other.for_each_bucket(other_series, [&](uint64_t bucket, uint64_t count) {
      histograms_.add(series, bucket, count - except.at_most(count, bucket));
    });
  }

  uint64_t total_ns(uint64_t series) const { return totals_[series].total_ns.get(); }

  SavedHistogram save(uint64_t series) const {
    SavedHistogram saved;
    for_each_bucket(series, [&](uint64_t bucket, uint64_t count) { saved.append(bucket, count); });
    return saved;
  }

  // Puts the histogram back to `saved`, and forgets the minimum and the maximum. `count` and
  // `total_ns` are not changed.
  void reset_distribution(uint64_t series, const SavedHistogram& saved = {}) {
    Totals& totals = totals_[series];
    if (saved.is_empty()) {
      histograms_.forget(series, totals.octaves.get());
      totals.octaves.set(0);
    }
    for_each_bucket(series, [&](uint64_t bucket, uint64_t count) {
      histograms_.lower(series, bucket, saved.at_most(count, bucket));
    });
    totals.inverted_min_ns.set(0);
    totals.max_ns.set(0);
  }

 private:
  template <class Visit>
  void for_each_bucket(uint64_t series, Visit visit) const {
    histograms_.for_each(series, totals_[series].octaves.get(), visit);
  }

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

// Sets `to` to the difference of two records that have a count and a total.
template <class To, class Part>
void set_difference(To& to, const Totals& whole, const Part& part) {
  to.count.set(whole.count.get() - part.count.get());
  to.total_ns.set(whole.total_ns.get() - part.total_ns.get());
}

}  // namespace opscope
