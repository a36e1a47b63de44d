// Stores the bucket counts of a table of histograms.
//
// A commit increments one bucket for every operator, just after the model has evicted the caches.
// Its cost therefore depends on how many pages those buckets are in. To touch fewer pages, each
// count is split in two. Its low byte is in a small array, and changes on every increment. Its
// 64-bit "wide" cell is in a large array, and catches up once every 128 increments.
#pragma once

#include <algorithm>
#include <cstdint>

#include "recorder/layout.h"
#include "recorder/platform.h"

namespace opscope {

// Combines the two parts into the count. The wide cell is never greater than the count, and is
// always less than 256 behind it. The count is therefore correct after every single store, even if
// the writer is killed at that point.
inline uint64_t count_of(const Cell& wide, const ByteCell& low) {
  for (;;) {
    const uint64_t at_least = wide.acquire();
    const uint8_t more = low.get() - at_least;
    if (wide.recheck() == at_least) return at_least + more;
  }
}

// A view of zero-initialised memory that the caller owns. Only one thread at a time may use it.
class BucketCounts {
 public:
  BucketCounts(Cell* wide, ByteCell* low) : wide_(wide), low_(low) {}

  uint64_t get(uint64_t cell) const { return count_of(wide_[cell], low_[cell]); }
  void prefetch(uint64_t cell) const { opscope::prefetch(&low_[cell]); }
  void add_one(uint64_t cell) { add_few(cell, 1); }

  void add(uint64_t cell, uint64_t count) {
    if (count >= 256) carry(cell, count / 256 * 256);  // The low byte does not change.
    const uint64_t rest = count % 256, first = std::min(rest, kCarry);
    add_few(cell, first);
    add_few(cell, rest - first);
  }

  // Sets a count to zero. This takes two stores, so announce the change to readers first.
  void forget(uint64_t cell) {
    if (wide_[cell].get()) wide_[cell].set(0);  // A needless store would make the page resident.
    low_[cell].set(0);
  }

 private:
  static constexpr uint64_t kCarry = 128;

  // `count` must be at most kCarry.
  void add_few(uint64_t cell, uint64_t count) {
    const uint8_t before = low_[cell].get(), after = before + count;
    low_[cell].set(after);
    if ((before ^ after) & kCarry) carry(cell, kCarry);
  }

  // Adds to the wide cell. The release store orders it after the previous store to the low byte.
  // The fence orders it before the next store to the low byte.
  void carry(uint64_t cell, uint64_t count) {
    wide_[cell].publish(wide_[cell].get() + count);
    std::atomic_thread_fence(std::memory_order_release);
  }

  Cell* wide_;
  ByteCell* low_;
};

}  // namespace opscope
