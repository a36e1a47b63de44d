// Tracks the usual duration of a run, which is a running median for each size of input. It also
// tracks which input shapes the session has seen. Both take a fixed amount of memory, however many
// shapes there are.
#pragma once

#include <algorithm>
#include <array>
#include <bitset>
#include <cstdint>

#include "recorder/input_size.h"
#include "recorder/layout.h"

namespace opscope {

// Any thread may call `ns` at any time. Only one thread at a time may call the other methods.
class Usual {
 public:
  // The usual duration of runs whose every dimension is close to this run's. Until there have been
  // kRunsToSettle of those, it is that of runs of roughly this size. If those are too few as
  // well, it is kAbsent.
  uint64_t ns(const InputSize& size) const {
    const uint64_t close_ns = ns_of(size.close);
    return close_ns != kAbsent ? close_ns : ns_of(size.rough());
  }

  void learn(const InputSize& size, uint64_t duration_ns) {
    Size& close = entry_for(size.close);
    const bool is_settled = close.runs == kRunsToSettle;
    close.learn(duration_ns);
    if (!is_settled) entry_for(size.rough()).learn(duration_ns);
  }

  // Returns true at most once for each hash. Hashes can collide, so among very many shapes a new
  // shape may be reported as already seen.
  bool is_new(uint64_t shapes_hash) {
    const size_t bit = shapes_hash % seen_.size();
    if (seen_[bit]) return false;
    seen_[bit] = true;
    return true;
  }

  void forget() {
    seen_.reset();
    for (Size& size : sizes_) size.forget();
  }

 private:
  static constexpr uint64_t kRunsToSettle = 3, kSets = 256, kWays = 4;

  struct Size {
    void forget() {
      inverted_ns.set(0);
      runs = used_at = 0;
    }

    void learn(uint64_t duration_ns) {
      if (runs < kRunsToSettle) {
        // The first runs are cold. The quickest of them is the best estimate for the runs that
        // follow.
        median_ns = runs++ ? std::min(median_ns, duration_ns) : duration_ns;
        if (runs < kRunsToSettle) return;
      } else {
        // Move the estimate towards the sample by a limited step. The estimate settles where half
        // of the samples are on each side, and a spike moves it no further than any other slow run.
        // The step is larger for a far quicker sample, so that the estimate falls soon after a long
        // warm-up.
        const uint64_t step = median_ns / (duration_ns < median_ns / 4 ? 8 : 32) + 1;
        median_ns =
            std::clamp(duration_ns, median_ns - std::min(step, median_ns), median_ns + step);
      }
      inverted_ns.set(~median_ns);
    }

    // The median's bits are inverted, so that 0 reads as kAbsent. Relaxed: outside the recorder's
    // lock, these two only decide whether to measure CPU time.
    Cell key{}, inverted_ns{};
    uint64_t median_ns = 0;
    uint32_t runs = 0, used_at = 0;
  };

  uint64_t ns_of(uint64_t key) const {
    for (uint64_t way = 0; way < kWays; ++way) {
      const Size& size = sizes_[key % kSets * kWays + way];
      if (size.key.get() == key) return ~size.inverted_ns.get();
    }
    return kAbsent;
  }

  // A new key takes the place of the entry of its set that has been unused for longest.
  Size& entry_for(uint64_t key) {
    Size* const set = &sizes_[key % kSets * kWays];
    Size* found =
        std::find_if(set, set + kWays, [&](const Size& size) { return size.key.get() == key; });
    if (found == set + kWays) {
      found = std::max_element(set, set + kWays, [&](const Size& one, const Size& other) {
        return uses_ - one.used_at < uses_ - other.used_at;
      });
      found->forget();
      found->key.set(key);
    }
    found->used_at = ++uses_;
    return *found;
  }

  uint32_t uses_ = 0;
  std::array<Size, kSets * kWays> sizes_;
  std::bitset<1 << 16> seen_;
};

}  // namespace opscope
