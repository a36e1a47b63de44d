#include "recorder/thread_watch.h"

#include <algorithm>

#include "recorder/fork_guard.h"

namespace opscope {
namespace {

constexpr uint64_t kMs = 1'000'000;

// src/opscope/_analysis/cpu_time.py has copies of kLongRunNs and kCpuReadingLifeNs.

// The CPU clock is read at the start of a run whose usual duration is at least kLongRunNs. Soon
// after an outlier, kLongRunAfterOutlierNs is enough. It is read again at the end if the run took
// at least 1.5 times the usual duration, or at least kAlwaysCpuTimeNs. It is also read while the
// usual duration is unknown, and for one run in kUsualCpuTimeEvery, so that some ordinary runs have
// a CPU time to compare with.
constexpr uint64_t kLongRunNs = 2 * kMs, kLongRunAfterOutlierNs = kMs / 2;
constexpr uint64_t kAlwaysCpuTimeNs = 20 * kMs;
// A prime number, so that it seldom lines up with input shapes that repeat in a cycle. Otherwise
// some shapes would never be sampled.
constexpr uint64_t kUsualCpuTimeEvery = 7;
// A short run reads the CPU clock only if the thread's latest reading is this old. If the run then
// stalls for at least twice the age of that reading, its CPU time is counted from that reading.
constexpr uint64_t kCpuReadingLifeNs = 8 * kMs;

// The scheduler's counters cost tens of microseconds. A run's start reads them if the latest
// reading is older than one of these: for a run of a new size or a very long run; for a while after
// the thread has lost time; and otherwise.
constexpr uint64_t kFreshNs = kMs, kTroubledNs = 10 * kMs, kCalmNs = 250 * kMs;
constexpr uint64_t kVeryLongRunNs = 100 * kMs, kTroubleLifeNs = 10'000 * kMs;
// A run's end reads them if the run has lost at least this much.
constexpr uint64_t kLostNs = 2 * kMs;

// The calling thread's latest readings. A time of 0 means that there is none.
struct Latest {
  uint64_t forks;
  Ticks cpu_at;
  int64_t cpu_ns;
  Ticks counters_at, troubled_at;
  int64_t cpu_at_counters_ns;
  ThreadCounters counters;
};
thread_local Latest latest{};

bool is_within(Ticks then, Ticks at, uint64_t ns) {
  return then && then <= at && elapsed_ns(then, at) < ns;
}
uint64_t minus(uint64_t from, uint64_t part) { return from - std::min(from, part); }

uint64_t growth(int64_t before, int64_t after) {
  return before < 0 || after < before ? kAbsent : after - before;
}

// The counters also cover some time before and after the run. This takes off all that the thread
// can have waited in that time, so what is left was within the run.
void explain(ThreadUse& use, Ticks start, Ticks end, int64_t cpu_at_start_ns) {
  const ThreadCounters before = latest.counters, after = detail::clock.thread_counters();
  const uint64_t cpu_before_ns = growth(latest.cpu_at_counters_ns, cpu_at_start_ns);
  const uint64_t outside_ns =
      elapsed_ns(end, now()) +
      minus(elapsed_ns(latest.counters_at, start), cpu_before_ns == kAbsent ? 0 : cpu_before_ns);
  const uint64_t off_cpu_ns = elapsed_ns(start, end) - use.cpu_ns;
  if (const uint64_t ns = growth(before.waiting_ns, after.waiting_ns); ns != kAbsent) {
    use.waiting_ns = std::min(minus(ns, outside_ns), off_cpu_ns);
  }
  if (const uint64_t ns = growth(before.throttled_ns, after.throttled_ns); ns != kAbsent) {
    use.throttled_ns = std::min({minus(ns, outside_ns), use.waiting_ns, off_cpu_ns});
  }
  // The application's own faults cannot be taken off, so it must have done little since the
  // reading.
  if (cpu_before_ns <= use.cpu_ns / 8) use.page_faults = growth(before.faults, after.faults);
}

}  // namespace

Ticks ThreadWatch::start(uint64_t usual_ns, uint64_t serial, bool follows_outlier,
                         bool needs_cpu_time) noexcept {
  const Ticks at = now();
  usual_ns_ = usual_ns;
  cpu_at_start_ns_ = -1;
  // An unknown usual duration is kAbsent, the largest value, so such a run counts as long.
  const bool is_long = usual_ns >= (follows_outlier ? kLongRunAfterOutlierNs : kLongRunNs);
  if (needs_cpu_time) {
    least_ns_ = 0;
  } else if (!is_long) {
    least_ns_ = 2 * usual_ns + kLostNs;
    if (latest.forks == ForkGuard::forks() && is_within(latest.cpu_at, at, kCpuReadingLifeNs)) {
      return at;
    }
  } else if (usual_ns == kAbsent || serial % kUsualCpuTimeEvery == 0) {
    least_ns_ = 0;
  } else {
    least_ns_ = std::min(usual_ns + usual_ns / 2, kAlwaysCpuTimeNs);
  }
  read_at_start(at);
  return now();
}

[[gnu::noinline]] void ThreadWatch::read_at_start(Ticks at) noexcept {
  if (latest.forks != ForkGuard::forks()) latest = {ForkGuard::forks(), 0, 0, 0, 0, 0, {}};
  const uint64_t life_ns = usual_ns_ >= kVeryLongRunNs                         ? kFreshNs
                           : is_within(latest.troubled_at, at, kTroubleLifeNs) ? kTroubledNs
                                                                               : kCalmNs;
  const bool reads_counters =
      detail::clock.thread_counters && !is_within(latest.counters_at, at, life_ns);
  if (reads_counters) latest.counters = detail::clock.thread_counters();
  latest.cpu_at = at;
  latest.cpu_ns = cpu_at_start_ns_ = detail::clock.cpu_ns();
  if (reads_counters) {
    latest.counters_at = at;
    latest.cpu_at_counters_ns = latest.cpu_ns;
  }
}

[[gnu::noinline]] ThreadUse ThreadWatch::measure(Ticks start, Ticks end,
                                                 uint64_t duration_ns) const noexcept {
  ThreadUse use;
  // A run inside this one, on the same thread, may have taken later readings.
  const auto is_before = [&](Ticks then) { return then && then <= start; };
  int64_t from_ns = cpu_at_start_ns_;
  if (from_ns < 0 && is_before(latest.cpu_at) && is_within(latest.cpu_at, start, duration_ns / 2)) {
    from_ns = latest.cpu_ns;
  }
  if (from_ns >= 0) use.cpu_ns = growth(from_ns, detail::clock.cpu_ns());
  if (use.cpu_ns == kAbsent) return use;
  use.cpu_ns = std::min(use.cpu_ns, duration_ns);

  const bool is_new = usual_ns_ == kAbsent && duration_ns >= kLostNs;
  const bool is_slow = minus(duration_ns, usual_ns_) >= std::max(usual_ns_ / 2, kLostNs);
  const bool was_off_cpu = duration_ns - use.cpu_ns >= std::max(duration_ns / 4, kLostNs);
  if ((is_new || is_slow || was_off_cpu) && is_before(latest.counters_at)) {
    explain(use, start, end, cpu_at_start_ns_);
    // A thread that waits for a device is off the CPU in every run, and that is no trouble.
    const bool has_waited = use.waiting_ns != kAbsent && use.waiting_ns >= kLostNs;
    if (has_waited || (is_slow && was_off_cpu)) latest.troubled_at = end;
  }
  return use;
}

}  // namespace opscope
