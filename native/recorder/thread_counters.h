// What the kernel has counted for the calling thread and its cgroup.
#pragma once

#include <cstdint>
#include <string>

namespace opscope {

// Each value is -1 if it is not available.
struct ThreadCounters {
  int64_t waiting_ns = -1;  // In the run queue. That includes the time for which it was throttled.
  int64_t throttled_ns = -1;  // Of the whole cgroup.
  int64_t faults = -1;        // Minor and major.
};

// Keeps no file open.
ThreadCounters read_thread_counters();

// Names the `cpu.stat` of the cgroup whose quota limits this process. Only the first call has an
// effect. Throws std::bad_alloc.
void watch_throttling(const std::string& cpu_stat_path);

}  // namespace opscope
