// The clock that times all runs and operators in this process. It is the CPU's counter if that
// counter can be trusted, and otherwise the monotonic clock.
#pragma once

#include <cstdint>

#include "recorder/thread_counters.h"

namespace opscope {

using Ticks = uint64_t;

struct Clock {
  const char* name;
  Ticks (*read)();  // Null for the CPU's counter, which is read inline.
  double ns_per_tick;
  int64_t (*wall_ns)();  // Since the Unix epoch.
  int64_t (*cpu_ns)();   // The calling thread's CPU time, or -1 if it is unknown.
  ThreadCounters (*thread_counters)() = nullptr;
};

namespace detail {

extern Clock clock;

inline Ticks read_counter() {
#if defined(__GNUC__) && defined(__x86_64__)
  return __builtin_ia32_rdtsc();
#elif defined(__GNUC__) && defined(__aarch64__)
  Ticks ticks;
  asm volatile("mrs %0, cntvct_el0" : "=r"(ticks));
  return ticks;
#else
  return 0;  // Never chosen on other machines.
#endif
}

}  // namespace detail

// Returns the clock. The first call chooses the clock and measures its rate, which takes 2 ms.
// Recorder's constructor calls this, so the clock is chosen before anything is timed.
const Clock& process_clock();

// Replaces the clock. For tests, and only while nothing is being timed.
void use_clock(const Clock& clock);

// Measures how long one reading of the clock takes.
double clock_cost_ns();

int64_t monotonic_ns();

inline bool clock_is_counter() { return !detail::clock.read; }
inline Ticks now() { return clock_is_counter() ? detail::read_counter() : detail::clock.read(); }

// The time from `from` to `to`, or zero if `to` is earlier. That can happen when a thread moves to
// a core whose counter is slightly behind.
inline uint64_t elapsed_ns(Ticks from, Ticks to, double ns_per_tick = detail::clock.ns_per_tick) {
  const auto ticks = static_cast<int64_t>(to - from);
  return ticks > 0 ? static_cast<int64_t>(static_cast<double>(ticks) * ns_per_tick) : 0;
}

// Like `elapsed_ns`, but negative if `to` is earlier than `from`.
inline int64_t difference_ns(Ticks from, Ticks to, double ns_per_tick = detail::clock.ns_per_tick) {
  return static_cast<int64_t>(elapsed_ns(from, to, ns_per_tick) -
                              elapsed_ns(to, from, ns_per_tick));
}

inline double ticks_per_ns() { return 1 / detail::clock.ns_per_tick; }

}  // namespace opscope
