// Measures how much of a run its thread spent on the CPU, and looks for why it was off the CPU.
// Every reading is a system call that takes several microseconds after a model has filled the
// caches. So most runs take no reading, and thread_watch.cc has the rules for those that do.
#pragma once

#include <cstdint>

#include "recorder/clock.h"
#include "recorder/layout.h"

namespace opscope {

// Each value is kAbsent if it was not measured.
struct ThreadUse {
  uint64_t cpu_ns = kAbsent;
  // The least that the thread waited for a CPU, and how much of that the cgroup was throttled.
  uint64_t waiting_ns = kAbsent, throttled_ns = kAbsent;
  uint64_t page_faults = kAbsent;
};

class ThreadWatch {
 public:
  // Takes the readings that the run needs, and returns the run's start time. `usual_ns` may be
  // kAbsent. `serial` counts the session's runs. With `needs_cpu_time`, even a short run is
  // measured.
  Ticks start(uint64_t usual_ns, uint64_t serial, bool follows_outlier,
              bool needs_cpu_time = false) noexcept;

  // Call this on the thread that called `start`.
  ThreadUse finish(Ticks start, Ticks end) const noexcept {
    const uint64_t duration_ns = elapsed_ns(start, end);
    return duration_ns < least_ns_ ? ThreadUse{} : measure(start, end, duration_ns);
  }

 private:
  void read_at_start(Ticks at) noexcept;
  ThreadUse measure(Ticks start, Ticks end, uint64_t duration_ns) const noexcept;

  uint64_t least_ns_ = kAbsent;  // A run that is shorter takes no reading at its end.
  uint64_t usual_ns_ = kAbsent;
  int64_t cpu_at_start_ns_ = -1;
};

}  // namespace opscope
