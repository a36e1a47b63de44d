#include "peak/peak.h"

#include <algorithm>
#include <chrono>

#include "peak/loops.h"

namespace opscope {
namespace {

// A burst takes some tens of microseconds. So even on a busy machine, many are not interrupted.
constexpr uint64_t kRounds = 10'000;
constexpr int kBursts = 100;

double best_rate(const std::vector<peak::Loop>& loops) {
  using Clock = std::chrono::steady_clock;
  double best = 0;
  for (const peak::Loop& loop : loops) {
    for (int burst = 0; burst < kBursts; ++burst) {
      const Clock::time_point start = Clock::now();
      loop.run(kRounds);
      const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
      if (seconds > 0) best = std::max(best, kRounds * loop.flops_per_round / seconds);
    }
  }
  return best;
}

}  // namespace

PeakFlops measure_peak_flops() {
  return {best_rate(peak::float32_loops()), best_rate(peak::int8_loops())};
}

}  // namespace opscope
