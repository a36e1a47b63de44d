#include "facts/machine.h"

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <memory>
#include <optional>
#include <set>
#include <thread>
#include <vector>

#include "recorder/thread_counters.h"

#if defined(__linux__)
#include <sched.h>
#endif

namespace opscope {
namespace {

constexpr const char *kCgroups = "/sys/fs/cgroup", *kOwnCgroups = "/proc/self/cgroup";

using File = std::unique_ptr<FILE, int (*)(FILE*)>;

// Reading all of /proc/cpuinfo takes milliseconds on a large machine.
std::string start_of(const std::string& path, size_t most_bytes) {
  const File file(std::fopen(path.c_str(), "rbe"), std::fclose);
  std::string content;
  char part[1024];
  while (file && content.size() < most_bytes) {
    const size_t size = std::fread(part, 1, sizeof part, file.get());
    if (!size) break;
    content.append(part, size);
  }
  return content;
}

// The parts between the separators, without empty ones.
std::vector<std::string> split(const std::string& text, const char* separators) {
  std::vector<std::string> parts;
  for (size_t end = 0, start; (start = text.find_first_not_of(separators, end)) != text.npos;) {
    end = text.find_first_of(separators, start);
    parts.push_back(text.substr(start, end - start));
  }
  return parts;
}

// Returns 0 unless the text is a positive whole number.
uint64_t number_in(const std::string& text) {
  uint64_t number = 0;
  const char* const end = text.data() + text.size();
  return std::from_chars(text.data(), end, number).ptr == end ? number : 0;
}

// The limit in a cgroup's folder, or 0. Version 1 of cgroups has it in two files.
double quota_in(const std::string& folder, bool is_version_1) {
  const std::string text = is_version_1 ? content_of(folder + "/cpu.cfs_quota_us") + ' ' +
                                              content_of(folder + "/cpu.cfs_period_us")
                                        : content_of(folder + "/cpu.max");
  const std::vector<std::string> words = split(text, " \n");
  if (words.size() != 2 || !number_in(words[1])) return 0;
  return static_cast<double>(number_in(words[0])) / static_cast<double>(number_in(words[1]));
}

// The folders in which a hierarchy with these controllers may be mounted.
std::set<std::string> mounts_of(const std::string& controllers) {
  if (controllers.empty()) return {""};
  if ((',' + controllers + ',').find(",cpu,") == controllers.npos) return {};
  // The kernel may say `cpuacct,cpu` for a folder that is named `cpu,cpuacct` or `cpu`.
  return {'/' + controllers, "/cpu,cpuacct", "/cpu"};
}

uint64_t usable_cpus() {
#if defined(__linux__)
  cpu_set_t sets[8];  // For 8,192 CPUs, which is the kernel's limit.
  if (sched_getaffinity(0, sizeof sets, sets) == 0) return CPU_COUNT_S(sizeof sets, sets);
#endif
  return std::max(std::thread::hardware_concurrency(), 1u);
}

struct CpuQuota {
  double cpus;
  std::string folder;  // Of the cgroup that has the limit.
};

// The tightest CPU limit of a process's cgroup and of its ancestors.
std::optional<CpuQuota> cpu_quota(const std::string& cgroups, const std::string& own_cgroups) {
  std::optional<CpuQuota> tightest;
  for (const std::string& line : split(content_of(own_cgroups), "\n")) {
    // A line is `number:controllers:/group`.
    const size_t start = line.find(':') + 1, end = line.find(':', start);
    if (end == line.npos) continue;
    std::vector<std::string> steps = split(line.substr(end + 1), "/");
    steps.emplace_back();
    for (const std::string& mount : mounts_of(line.substr(start, end - start))) {
      std::string folder = cgroups + mount;
      for (const std::string& step : steps) {
        const double cpus = quota_in(folder, !mount.empty());
        if (cpus > 0 && (!tightest || cpus < tightest->cpus)) tightest = {cpus, folder};
        folder += '/' + step;
      }
    }
  }
  return tightest;
}

}  // namespace

std::string content_of(const std::string& path) { return start_of(path, std::string::npos); }

void watch_cpu_quota() {
  if (const auto quota = cpu_quota(kCgroups, kOwnCgroups))
    watch_throttling(quota->folder + "/cpu.stat");
}

double cpus_allowed() { return cpus_allowed(kCgroups, kOwnCgroups, usable_cpus()); }

double cpus_allowed(const std::string& cgroups, const std::string& own_cgroups, uint64_t usable) {
  const auto quota = cpu_quota(cgroups, own_cgroups);
  return quota && quota->cpus < usable ? std::nearbyint(quota->cpus * 100) / 100 : usable;
}

uint64_t physical_cores() {
  static std::atomic<uint64_t> known{0};
  if (known) return known;
  const std::string folder = "/sys/devices/system/cpu/";
  const std::vector<std::string> present = split(content_of(folder + "present"), ",-\n");
  std::set<std::string> cores;
  for (uint64_t cpu = 0; !present.empty() && cpu <= number_in(present.back()); ++cpu) {
    const std::string name = "cpu" + std::to_string(cpu);
    cores.insert(content_of(folder + name + "/topology/thread_siblings_list"));
  }
  cores.erase("");
  return known = cores.empty() ? std::max(std::thread::hardware_concurrency(), 1u) : cores.size();
}

std::string cpu_name() {
  for (const std::string& line : split(start_of("/proc/cpuinfo", 1024), "\n")) {
    const size_t start = line.find_first_not_of(" \t", line.find(':') + 1);
    if (line.rfind("model name", 0) == 0 && start != line.npos) {
      return line.substr(start, line.find_last_not_of(" \t") + 1 - start);
    }
  }
  return "";
}

}  // namespace opscope
