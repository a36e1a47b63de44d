// Tracks the usual duration of a run, which is a running median for each size of input. It also
// tracks which input shapes the session has seen. Both take a fixed amount of memory, however many
// shapes there are.
#pragma once

#include <algorithm>
#include <array>
#include <bitset>
#include <cstdint>

#include "recorder/histogram.h"
#include "recorder/layout.h"

namespace opscope {

// Any thread may call `ns` at any time. Only one thread at a time may call the other methods.
class Usual {
 public:
  // The usual duration of runs with about this many input elements. It is kAbsent until there have
  // been kRunsToSettle such runs.
  uint64_t ns(uint64_t elements) const { return ~sizes_[class_of(elements)].inverted_ns.get(); }

  void learn(uint64_t elements, uint64_t duration_ns) {
    Size& size = sizes_[class_of(elements)];
    if (size.runs < kRunsToSettle) {
      // The first runs are cold. The quickest of them is the best estimate for the runs that
      // follow.
      size.median_ns = size.runs++ ? std::min(size.median_ns, duration_ns) : duration_ns;
      if (size.runs < kRunsToSettle) return;
    } else {
      // Move the estimate towards the sample by a limited step. The estimate settles where half of
      // the samples are on each side, and a spike moves it no further than any other slow run. The
      // step is larger for a far quicker sample, so that the estimate falls soon after a long
      // warm-up.
      const uint64_t step = size.median_ns / (duration_ns < size.median_ns / 4 ? 8 : 32) + 1;
      size.median_ns = std::clamp(duration_ns, size.median_ns - std::min(step, size.median_ns),
                                  size.median_ns + step);
    }
    size.inverted_ns.set(~size.median_ns);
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
    for (Size& size : sizes_) {
      size.inverted_ns.set(0);
      size.runs = 0;
    }
  }

 private:
  static constexpr uint64_t kRunsToSettle = 3, kClassesPerOctave = 4;

  struct Size {
    // The median with its bits inverted, so that 0 reads as kAbsent. Relaxed: outside the
    // recorder's lock, the value only decides whether to measure CPU time.
    Cell inverted_ns{};
    uint64_t median_ns = 0, runs = 0;
  };

  static uint64_t class_of(uint64_t elements) {
    return bucket_of(elements * kBucketsPerOctave) / (kBucketsPerOctave / kClassesPerOctave);
  }

  std::array<Size, kOctaves * kClassesPerOctave> sizes_;
  std::bitset<1 << 16> seen_;
};

}  // namespace opscope
