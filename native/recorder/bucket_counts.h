// Stores the bucket counts of a table of histograms.
//
// A commit increments one bucket for every operator, just after the model has evicted the caches.
// Its cost therefore depends on how many pages those buckets are in. So each count is split in two.
// Its low byte is in a small array, and changes on every increment. The rest, its "carries", counts
// in units of 128 and changes once every 128 increments.
//
// Few buckets ever get past 255, so the carries are in a pool of chunks. A chunk serves one octave
// of one series. A series takes its chunks from a window of the pool that overlaps its neighbours'
// windows. If the window has no free chunk, the bucket stays at 255. The totals are still exact.
#pragma once

#include <algorithm>
#include <cstdint>

#include "recorder/histogram.h"
#include "recorder/layout.h"
#include "recorder/platform.h"

namespace opscope {

// Combines the two parts into the count. The carries are never more than the count, and are always
// less than 256 behind it. The count is therefore correct after every single store, even if the
// writer is killed at that point.
template <class T>
uint64_t count_of(const BasicCell<T>& carries, uint64_t unit, const ByteCell& low) {
  for (;;) {
    const uint64_t seen = carries.acquire();
    const uint8_t more = low.get() - seen * unit;
    if (carries.recheck() == seen) return seen * unit + more;
  }
}

// A view of zero-initialised memory that the caller owns. Only one thread at a time may change it,
// and any thread may call `get`.
class BucketCounts {
 public:
  // How many chunks a table needs. Its first two series can have a chunk for every octave.
  static uint64_t chunks_for(uint64_t series, uint64_t chunks_per_series) {
    return window_start(series, chunks_per_series) + kWindow;
  }

  // `owners` has one cell for each chunk, and `carries` has kBucketsPerOctave.
  BucketCounts(ByteCell* low, Cell32* owners, Cell32* carries, uint64_t chunks_per_series)
      : low_(low), owners_(owners), carries_(carries), chunks_per_series_(chunks_per_series) {}

  uint64_t get(uint64_t series, uint64_t bucket) const {
    const ByteCell& low = low_[histogram_cell(series, bucket)];
    const uint8_t small = low.acquire();  // Before the search, which may then find a new chunk.
    const Cell32* const carries = find(series, bucket);
    return carries ? count_of(*carries, kCarry, low) : small;
  }

  // Calls `visit(bucket, count)` for each bucket that is not empty in the octaves whose bits are
  // set. It is like `get` for each of them, but searches only once for each octave.
  template <class Visit>
  void for_each(uint64_t series, uint64_t octaves, Visit visit) const {
    for_each_octave(octaves, [&](uint64_t first) {
      const ByteCell* const low = &low_[histogram_cell(series, first)];
      uint8_t small[kBucketsPerOctave];
      for (uint64_t i = 0; i < kBucketsPerOctave; ++i) small[i] = low[i].acquire();
      const Cell32* const carries = find(series, first);
      for (uint64_t i = 0; i < kBucketsPerOctave; ++i) {
        const uint64_t count = carries ? count_of(carries[i], kCarry, low[i]) : small[i];
        if (count) visit(first + i, count);
      }
    });
  }

  void prefetch(uint64_t series, uint64_t bucket) const {
    opscope::prefetch(&low_[histogram_cell(series, bucket)]);
  }

  void add_one(uint64_t series, uint64_t bucket) {
    ByteCell& low = low_[histogram_cell(series, bucket)];
    const uint8_t after = low.get() + 1;
    if (after % kCarry) return low.set(after);
    add(series, bucket, 1);
  }

  [[gnu::noinline]] void add(uint64_t series, uint64_t bucket, uint64_t more) const {
    ByteCell& low = low_[histogram_cell(series, bucket)];
    Cell32* carries = find(series, bucket);
    if (!carries && low.get() + more > 255) carries = take_chunk(series, bucket);
    if (!carries) return low.set(std::min<uint64_t>(low.get() + more, 255));
    // Each store leaves a count between the old one and the new one.
    carries->publish(carries->get() + more / 256 * 2);
    for (more %= 256; more > 0; more -= std::min(more, kCarry)) {
      carries->publish(count_of(*carries, kCarry, low) / kCarry);
      low.publish(low.get() + std::min(more, kCarry));
    }
  }

  // Lowers a count. This takes two stores, so announce the change to readers first.
  void lower(uint64_t series, uint64_t bucket, uint64_t count) const {
    if (Cell32* const carries = find(series, bucket)) carries->set(count / kCarry);
    low_[histogram_cell(series, bucket)].set(count);
  }

  // Empties the octaves whose bits are set, and frees their chunks. Announce this first too.
  void forget(uint64_t series, uint64_t octaves) const {
    for_each_octave(octaves, [&](uint64_t first) {
      ByteCell* const low = &low_[histogram_cell(series, first)];
      for (uint64_t i = 0; i < kBucketsPerOctave; ++i) low[i].set(0);
      if (Cell32* const carries = find(series, first)) {
        for (uint64_t i = 0; i < kBucketsPerOctave; ++i) carries[i].set(0);
        owners_[(carries - carries_) / kBucketsPerOctave].publish(0);
      }
    });
  }

 private:
  static constexpr uint64_t kCarry = 128, kWindow = 64, kFullSeries = 2;

  static uint64_t window_start(uint64_t series, uint64_t chunks_per_series) {
    const uint64_t full = std::min(series, kFullSeries);
    return full * kOctaves + (series - full) * chunks_per_series;
  }

  // A free chunk has the owner 0. Series that are far apart may have the same owner, because their
  // windows do not overlap.
  static uint32_t owner_of(uint64_t series, uint64_t bucket) {
    return static_cast<uint32_t>(series % (1 << 24) * kOctaves + bucket / kBucketsPerOctave + 1);
  }

  // Returns the bucket's cell in the first chunk of the series' window that has this owner.
  Cell32* search(uint64_t series, uint64_t bucket, uint32_t owner) const {
    const uint64_t first = window_start(series, chunks_per_series_);
    for (uint64_t chunk = first; chunk < first + kWindow; ++chunk) {
      if (owners_[chunk].acquire() != owner) continue;
      return &carries_[chunk * kBucketsPerOctave + bucket % kBucketsPerOctave];
    }
    return nullptr;
  }

  Cell32* find(uint64_t series, uint64_t bucket) const {
    return search(series, bucket, owner_of(series, bucket));
  }

  Cell32* take_chunk(uint64_t series, uint64_t bucket) const {
    Cell32* const carries = search(series, bucket, 0);
    if (carries)
      owners_[(carries - carries_) / kBucketsPerOctave].publish(owner_of(series, bucket));
    return carries;
  }

  ByteCell* low_;
  Cell32 *owners_, *carries_;
  uint64_t chunks_per_series_;
};

}  // namespace opscope
