// Facts about the machine and the process, most of them for a session's description.
#pragma once

#include <cstdint>
#include <string>

namespace opscope {

// A file's content, or an empty text if the file cannot be read.
std::string content_of(const std::string& path);

// Tells the recorder where to see whether the tightest CPU limit of this process has throttled a
// run.
void watch_cpu_quota();

// How many CPUs this process may keep busy, to two decimal places. A container's quota can make it
// a fraction.
double cpus_allowed();
// The same for a process with `usable` CPUs. The paths stand for /sys/fs/cgroup and
// /proc/self/cgroup.
double cpus_allowed(const std::string& cgroups, const std::string& own_cgroups, uint64_t usable);

// The physical cores of the whole machine, including those that this process may not use.
uint64_t physical_cores();

// Empty if it is unknown.
std::string cpu_name();

}  // namespace opscope
