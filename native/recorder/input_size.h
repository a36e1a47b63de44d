// Sums up the shapes of a run's inputs in a few hashes. None depends on the order of the inputs.
#pragma once

#include <cstddef>
#include <cstdint>

#include "recorder/platform.h"

namespace opscope {

// 0 for a size of 0. Otherwise the size rounded up to a power of two is 2^(code - 1).
inline uint8_t class_code_of(uint64_t size) { return size < 2 ? size : highest_bit(size - 1) + 2; }

struct InputSize {
  uint64_t exact = 0;
  uint64_t close = 0;        // Each dimension is rounded up, to one of four steps in its octave.
  uint64_t shape_class = 0;  // Each dimension is rounded up to a power of two.
  uint64_t elements = 0;

  void add(uint64_t number, const intptr_t* shape, size_t rank) {
    uint64_t count = 1, hashes[3] = {number + 1, number + 1, number + 1};
    for (size_t axis = 0; axis < rank; ++axis) {
      count *= shape[axis];
      hashes[0] = mix(hashes[0]) + shape[axis];
      hashes[1] = mix(hashes[1]) + step_of(shape[axis]);
      hashes[2] = mix(hashes[2]) + class_code_of(shape[axis]);
    }
    exact += mix(hashes[0]);
    close += mix(hashes[1]);
    shape_class += mix(hashes[2]);
    elements += count;
  }

  // A coarser key than `close`. It is the same for runs of one class with about as many elements.
  uint64_t rough() const { return mix(shape_class + step_of(elements) + 1); }

 private:
  static uint64_t mix(uint64_t bits) {
    bits *= 0x9e3779b97f4a7c15;  // 2^64 divided by the golden ratio.
    return bits ^ bits >> 29;
  }

  static uint64_t step_of(uint64_t size) {
    if (size <= 8) return size;
    const int shift = highest_bit(size - 1) - 2;
    return 4 * shift + ((size - 1) >> shift) + 1;
  }
};

}  // namespace opscope
