// The counts of a table of histograms. A run adds to one bucket of every operator, after the model
// has emptied the caches, so what it pays for is the number of pages that those lie in. Each count
// therefore has its low byte in a small table, and its full width catches up only now and then.
#pragma once

#include <algorithm>
#include <cstdint>

#include "recorder/layout.h"
#include "recorder/platform.h"

namespace opscope {

// The wide cell is never ahead of the count, nor 256 behind it. So a count is right after each
// single store, whether its writer was killed there or goes on.
inline uint64_t count_of(const Cell& wide, const ByteCell& low) {
  for (;;) {
    const uint64_t at_least = wide.acquire();
    const uint8_t more = low.get() - at_least;
    if (wide.recheck() == at_least) return at_least + more;
  }
}

// A view of zeroed memory that someone else owns. One thread at a time may use it.
class BucketCounts {
 public:
  BucketCounts(Cell* wide, ByteCell* low) : wide_(wide), low_(low) {}

  uint64_t get(uint64_t cell) const { return count_of(wide_[cell], low_[cell]); }
  void prefetch(uint64_t cell) const { opscope::prefetch(&low_[cell]); }
  void add_one(uint64_t cell) { add_few(cell, 1); }

  void add(uint64_t cell, uint64_t count) {
    if (count >= 256) carry(cell, count / 256 * 256);  // Which leaves the low byte as it is.
    const uint64_t rest = count % 256, first = std::min(rest, kCarry);
    add_few(cell, first);
    add_few(cell, rest - first);
  }

  // Readers must have been warned.
  void forget(uint64_t cell) {
    if (wide_[cell].get()) wide_[cell].set(0);  // A store would make its page resident.
    low_[cell].set(0);
  }

 private:
  static constexpr uint64_t kCarry = 128;

  // At most kCarry.
  void add_few(uint64_t cell, uint64_t count) {
    const uint8_t before = low_[cell].get(), after = before + count;
    low_[cell].set(after);
    if ((before ^ after) & kCarry) carry(cell, kCarry);
  }

  // A reader sees it after the low byte before it, and before the one after it.
  void carry(uint64_t cell, uint64_t count) {
    wide_[cell].publish(wide_[cell].get() + count);
    std::atomic_thread_fence(std::memory_order_release);
  }

  Cell* wide_;
  ByteCell* low_;
};

}  // namespace opscope
