// Facts about the machine and the process, most of them for a session's description.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace opscope {

// A file's content, or an empty text if the file cannot be read.
std::string content_of(const std::string& path);

// The tightest CPU limit of a process's cgroup and of its ancestors.
struct CpuQuota {
  double cpus;
  std::string folder;  // Of the cgroup that has the limit.
};
std::optional<CpuQuota> cpu_quota(const std::string& cgroups = "/sys/fs/cgroup",
                                  const std::string& own_cgroups = "/proc/self/cgroup");

// Tells the recorder where to see whether that limit has throttled a run.
void watch_cpu_quota();

// How many CPUs this process may keep busy, to two decimal places. A container's quota can make it
// a fraction.
double cpus_allowed();

// The physical cores of the whole machine, including those that this process may not use.
uint64_t physical_cores();

// Empty if it is unknown.
std::string cpu_name();

}  // namespace opscope
