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
constexpr Clock kMonotonic{"monotonic",   [] { return static_cast<Ticks>(monotonic_ns()); },
                           1.0,           kWallNs,
                           thread_cpu_ns, read_thread_counters};

// The start and the end of the calibration are each accurate to about 20 ns. Over 2 ms, the
// measured rate is therefore accurate to about 1 in 100,000.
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
// The ARM architecture guarantees that this counter has a fixed rate and the same value on all
// cores.
bool counter_is_trusted() { return true; }

#else

constexpr const char* kCounterName = "";
bool counter_is_trusted() { return false; }

#endif

struct Reading {
  Ticks ticks;
  int64_t ns;
};

// Reads the CPU's counter and the monotonic clock at the same instant. Any attempt may be
// interrupted, so this makes several attempts and keeps the quickest.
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
  return {kCounterName, nullptr, ns_per_tick, kWallNs, thread_cpu_ns, read_thread_counters};
}

}  // namespace

Clock detail::clock = kMonotonic;

int64_t monotonic_ns() { return read_ns<std::chrono::steady_clock>(); }

const Clock& process_clock() {
  // This uses call_once because the guard of a function-local static would stay locked in a child
  // that is forked during the calibration.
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
