// The buckets of the log-linear histograms of durations. Below 64 ns, each value has its own
// bucket. Above that, each octave (a doubling of the duration) has 32 buckets. The middle of a
// bucket is within 1.6% of every value in the bucket.
//
// The numbering must not change. Saved files contain these bucket numbers, and
// src/opscope/_profile/stats.py converts them back to durations.
#pragma once

#include <algorithm>
#include <cstdint>

#include "recorder/platform.h"

namespace opscope {

constexpr int kSubBucketBits = 5;
constexpr uint64_t kBucketsPerOctave = 1 << kSubBucketBits;
constexpr uint64_t kOctaves = 40;  // Up to 4.9 hours. Longer durations share the last bucket.

inline uint64_t bucket_of(uint64_t ns) {
  const uint64_t shift = highest_bit(ns | kBucketsPerOctave) - kSubBucketBits;
  return std::min((shift << kSubBucketBits) + (ns >> shift), kOctaves * kBucketsPerOctave - 1);
}

// `histogram_cell` returns the index of a series' bucket in a table of histograms. A series uses
// few octaves, so the table is arranged to leave most of its pages untouched. The same octave of 16
// neighbouring series is in one piece.
constexpr uint64_t kSeriesPerGroup = 16;
constexpr uint64_t kCellsPerGroup = kSeriesPerGroup * kOctaves * kBucketsPerOctave;

inline uint64_t histogram_cell(uint64_t series, uint64_t bucket) {
  const uint64_t octave = bucket / kBucketsPerOctave;
  return series / kSeriesPerGroup * kCellsPerGroup +
         (octave * kSeriesPerGroup + series % kSeriesPerGroup) * kBucketsPerOctave +
         bucket % kBucketsPerOctave;
}

inline uint64_t histogram_cells(uint64_t series_count) {
  return (series_count + kSeriesPerGroup - 1) / kSeriesPerGroup * kCellsPerGroup;
}

// Calls `visit(first_bucket)` for each of the octaves whose bits are set.
template <class Visit>
void for_each_octave(uint64_t octaves, Visit visit) {
  for (uint64_t octave = 0; octave < kOctaves; ++octave) {
    if (octaves >> octave & 1) visit(octave * kBucketsPerOctave);
  }
}

}  // namespace opscope
