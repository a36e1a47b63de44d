#include "recorder/platform.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <charconv>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <new>
#include <random>
#include <system_error>

#if defined(_WIN32)
#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <windows.h>
#else
#include <pthread.h>
#include <unistd.h>
#endif
#if defined(__linux__)
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#endif

namespace opscope {

#if defined(__linux__)

namespace {

std::atomic<uint64_t> mapped_bytes{0};  // Relaxed: it only guides the size of the next block.

uint64_t address_space_in_use() {
  char text[32] = {};
  const int file = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
  if (file < 0) return 0;
  const bool is_read = read(file, text, sizeof text - 1) > 0;
  close(file);
  uint64_t pages = 0;
  if (is_read) std::from_chars(text, text + sizeof text, pages);
  return pages * sysconf(_SC_PAGESIZE);
}

}  // namespace

Pages::Pages(size_t bytes) : size_(bytes) {
  void* const start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  // The histograms are sparse, and huge pages would make all of them resident.
  madvise(start, bytes, MADV_NOHUGEPAGE);
  data_ = static_cast<std::byte*>(start);
  mapped_bytes.fetch_add(bytes, std::memory_order_relaxed);
}

Pages::Pages(int descriptor, size_t bytes) : size_(bytes) {
  void* const start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (start == MAP_FAILED) throw std::system_error(errno, std::generic_category());
  data_ = static_cast<std::byte*>(start);
  mapped_bytes.fetch_add(bytes, std::memory_order_relaxed);
}

void Pages::release() noexcept {
  if (!data_) return;
  munmap(std::exchange(data_, nullptr), size_);
  mapped_bytes.fetch_sub(size_, std::memory_order_relaxed);
}

Room address_space_room() {
  rlimit limit;
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return {};
  const auto minus = [](uint64_t from, uint64_t part) { return from - std::min(from, part); };
  const uint64_t most = minus(limit.rlim_cur, address_space_in_use()) / 4;
  const uint64_t left = minus(limit.rlim_cur / 16, mapped_bytes.load(std::memory_order_relaxed));
  return {std::min(left, most) / 8, most};
}

uint64_t random_bits() {
  constexpr int kDoNotWait = 1;  // GRND_NONBLOCK. glibc before 2.25 has no header with it.
  uint64_t bits = 0;
  if (syscall(SYS_getrandom, &bits, sizeof bits, kDoNotWait) == sizeof bits) return bits;
  // A sandbox refuses the call, or the machine has only just started.
  return std::chrono::system_clock::now().time_since_epoch().count() * 0x9e3779b97f4a7c15 +
         getpid();
}

void map_for_writing(void* from, size_t bytes) {
  constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE. Kernels before 5.14 refuse it.
  const size_t into_page = reinterpret_cast<uintptr_t>(from) % sysconf(_SC_PAGESIZE);
  madvise(static_cast<char*>(from) - into_page, into_page + bytes, kPopulateWrite);
}

int64_t thread_cpu_ns() {
  timespec time;
  if (clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time) != 0) return -1;
  return time.tv_sec * int64_t{1'000'000'000} + time.tv_nsec;
}

namespace {

thread_local uint64_t thread_id = 0;
// Reset the cached id in the child of a fork. The forking thread keeps its thread-local variables
// there, but has a different id.
[[maybe_unused]] const int registered = pthread_atfork(nullptr, nullptr, [] { thread_id = 0; });

}  // namespace

uint64_t native_thread_id() {
  if (thread_id == 0) thread_id = static_cast<uint64_t>(syscall(SYS_gettid));
  return thread_id;
}

#else

Pages::Pages(size_t bytes) : data_(static_cast<std::byte*>(std::calloc(bytes, 1))), size_(bytes) {
  if (!data_) throw std::bad_alloc();
}

Pages::Pages(int, size_t) {
  throw std::system_error(std::make_error_code(std::errc::function_not_supported));
}

void Pages::release() noexcept { std::free(std::exchange(data_, nullptr)); }

Room address_space_room() { return {}; }

uint64_t random_bits() {
  std::random_device device;
  return uint64_t{device()} << 32 | device();
}

void map_for_writing(void*, size_t) {}

int64_t thread_cpu_ns() { return -1; }

uint64_t native_thread_id() {
#if defined(_WIN32)
  return GetCurrentThreadId();
#elif defined(__APPLE__)
  uint64_t id = 0;
  pthread_threadid_np(nullptr, &id);
  return id;
#else
  return (uint64_t)pthread_self();  // An integer on some systems, and a pointer on others.
#endif
}

#endif

#if defined(_WIN32)

uint64_t process_id() { return GetCurrentProcessId(); }

std::string host_name() {
  char name[256] = {};
  DWORD size = sizeof name;
  return GetComputerNameExA(ComputerNameDnsHostname, name, &size) ? name : "";
}

#else

uint64_t process_id() { return getpid(); }

std::string host_name() {
  char name[256] = {};
  return gethostname(name, sizeof name - 1) == 0 ? name : "";
}

#endif

void on_fork([[maybe_unused]] void (*before)(), [[maybe_unused]] void (*in_parent)(),
             [[maybe_unused]] void (*in_child)()) {
#if !defined(_WIN32)
  if (pthread_atfork(before, in_parent, in_child) != 0) throw std::bad_alloc();
#endif
}

}  // namespace opscope
