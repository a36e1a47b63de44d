// Measures the most arithmetic that one thread of this machine can do. It keeps a CPU busy for some
// milliseconds, so only `opscope bench` calls it, and never the recorder.
#pragma once

namespace opscope {

// Operations a second, where a multiply-add is two. Zero if the machine has no loop for that type.
struct PeakFlops {
  double float32, int8;
};

PeakFlops measure_peak_flops();

}  // namespace opscope
