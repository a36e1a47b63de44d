// Loops that do nothing but multiply and add in registers. They are in assembly, so that neither
// the compiler nor its flags change what is measured.
#pragma once

#include <cstdint>
#include <vector>

namespace opscope::peak {

struct Loop {
  void (*run)(uint64_t rounds);  // `rounds` is above zero.
  int flops_per_round;
};

// The loops that this CPU can run.
std::vector<Loop> float32_loops();
std::vector<Loop> int8_loops();

}  // namespace opscope::peak
