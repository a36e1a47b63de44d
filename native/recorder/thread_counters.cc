#include "recorder/thread_counters.h"

#include <atomic>
#include <charconv>
#include <memory>
#include <string_view>

#if defined(__linux__)
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>
#endif

namespace opscope {
namespace {

// Never freed. The exchange releases the text, and the load acquires it.
std::atomic<const std::string*> cpu_stat{nullptr};

#if defined(__linux__)
std::string_view read_file(const char* path, char (&text)[1024]) {
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  const ssize_t size = read(file, text, sizeof text);
  close(file);
  return {text, size > 0 ? static_cast<size_t>(size) : 0};
}

int64_t number_after(std::string_view text, std::string_view label) {
  int64_t number = -1;
  if (const size_t at = text.find(label); at != text.npos) {
    std::from_chars(text.data() + at + label.size(), text.data() + text.size(), number);
  }
  return number;
}
#endif

}  // namespace

ThreadCounters read_thread_counters() {
  ThreadCounters counters;
#if defined(__linux__)
  char text[1024];
  counters.waiting_ns = number_after(read_file("/proc/thread-self/schedstat", text), " ");
  if (const std::string* const path = cpu_stat.load(std::memory_order_acquire)) {
    const std::string_view stat = read_file(path->c_str(), text);
    const int64_t us = number_after(stat, "\nthrottled_usec ");  // Named otherwise in cgroup v1.
    counters.throttled_ns = us >= 0 ? us * 1000 : number_after(stat, "\nthrottled_time ");
  }
  rusage usage;
  if (getrusage(RUSAGE_THREAD, &usage) == 0) counters.faults = usage.ru_minflt + usage.ru_majflt;
#endif
  return counters;
}

void watch_throttling(const std::string& cpu_stat_path) {
  auto path = std::make_unique<const std::string>(cpu_stat_path);
  const std::string* none = nullptr;
  if (cpu_stat.compare_exchange_strong(none, path.get(), std::memory_order_release,
                                       std::memory_order_relaxed)) {
    path.release();
  }
}

}  // namespace opscope
