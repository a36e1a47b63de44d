#include "recorder/clock.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <limits>
#include <mutex>
#include <thread>

#include "recorder/platform.h"

#if defined(__linux__) && defined(__x86_64__)
#include <cpuid.h>
#endif

namespace opscope {
namespace {

template <class StdClock>
int64_t read_ns() {
  return std::chrono::nanoseconds(StdClock::now().time_since_epoch()).count();
}

constexpr auto kWallNs = read_ns<std::chrono::system_clock>;
constexpr Clock kMonotonic{"monotonic", [] { return static_cast<Ticks>(monotonic_ns()); }, 1.0,
                           kWallNs, thread_cpu_ns};

// Each end of the measurement is good to about 20 ns, so the rate is good to about 1 in 100,000.
constexpr std::chrono::milliseconds kCalibration{2};
// The slowest counters in use, on small ARM boards, run at 19.2 MHz.
constexpr double kMaxNsPerTick = 60;

#if defined(__linux__) && defined(__x86_64__)

constexpr const char* kCounterName = "tsc";

bool counter_is_trusted() {
  // The kernel compares the cores' counters, and takes the TSC off this list if they disagree.
  if (FILE* file =
          fopen("/sys/devices/system/clocksource/clocksource0/available_clocksource", "re")) {
    bool listed = false;
    for (char name[64]; fscanf(file, "%63s", name) == 1;) listed |= strcmp(name, "tsc") == 0;
    fclose(file);
    if (!listed) return false;
  }
  constexpr unsigned kPowerLeaf = 0x80000007, kInvariantTsc = 1u << 8;
  unsigned eax, ebx, ecx, edx;
  return __get_cpuid(kPowerLeaf, &eax, &ebx, &ecx, &edx) && (edx & kInvariantTsc);
}

#elif defined(__linux__) && defined(__aarch64__)

constexpr const char* kCounterName = "cntvct";
// The architecture gives it one fixed rate, and one value on all cores.
bool counter_is_trusted() { return true; }

#else

constexpr const char* kCounterName = "";
bool counter_is_trusted() { return false; }

#endif

struct Reading {
  Ticks ticks;
  int64_t ns;
};

// Both clocks at one instant: the tightest of several tries, as any one may be interrupted.
Reading read_both() {
  Reading best{};
  int64_t narrowest = std::numeric_limits<int64_t>::max();
  for (int attempt = 0; attempt < 32; ++attempt) {
    const int64_t before = monotonic_ns();
    const Ticks ticks = detail::read_counter();
    const int64_t width = monotonic_ns() - before;
    if (width < narrowest) {
      narrowest = width;
      best = {ticks, before + width / 2};
    }
  }
  return best;
}

Clock choose_clock() {
  if (!counter_is_trusted()) return kMonotonic;
  const Reading first = read_both();
  std::this_thread::sleep_for(kCalibration);
  const Reading second = read_both();
  if (second.ticks <= first.ticks) return kMonotonic;
  const double ns_per_tick =
      static_cast<double>(second.ns - first.ns) / static_cast<double>(second.ticks - first.ticks);
  if (ns_per_tick <= 0 || ns_per_tick > kMaxNsPerTick) return kMonotonic;
  return {kCounterName, nullptr, ns_per_tick, kWallNs, thread_cpu_ns};
}

}  // namespace

Clock detail::clock = kMonotonic;

int64_t monotonic_ns() { return read_ns<std::chrono::steady_clock>(); }

const Clock& process_clock() {
  // Unlike a static's guard, this does not stay locked in a child forked during the calibration.
  static std::once_flag chosen;
  std::call_once(chosen, [] { detail::clock = choose_clock(); });
  return detail::clock;
}

void use_clock(const Clock& clock) {
  process_clock();
  detail::clock = clock;
}

double clock_cost_ns() {
  constexpr int kReadings = 2000;
  process_clock();
  int64_t least = std::numeric_limits<int64_t>::max();
  for (int attempt = 0; attempt < 5; ++attempt) {
    const int64_t start = monotonic_ns();
    for (int i = 0; i < kReadings; ++i) {
      [[maybe_unused]] volatile Ticks ticks = now();
    }
    least = std::min(least, monotonic_ns() - start);
  }
  return static_cast<double>(least) / kReadings;
}

}  // namespace opscope
