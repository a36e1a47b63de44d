#include "recorder/platform.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <new>
#include <system_error>

#if defined(_WIN32)
#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <windows.h>
#else
#include <pthread.h>
#endif
#if defined(__linux__)
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace opscope {

#if defined(__linux__)

namespace {

void* map_zeroes(void* at, size_t bytes) {
  void* start = mmap(at, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at ? MAP_FIXED : 0), -1, 0);
  if (start == MAP_FAILED) return nullptr;
  // The histograms are sparse, and huge pages would make all of them resident.
  madvise(start, bytes, MADV_NOHUGEPAGE);
  return start;
}

}  // namespace

Pages::Pages(size_t bytes)
    : data_(static_cast<std::byte*>(map_zeroes(nullptr, bytes))), size_(bytes) {
  if (!data_) throw std::bad_alloc();
}

bool Pages::renew() noexcept { return map_zeroes(data_, size_); }

void Pages::move_to_file(int descriptor) {
  void* file =
      mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, descriptor, 0);
  if (file == MAP_FAILED) throw std::system_error(errno, std::generic_category());
  static const std::byte zeroes[4096] = {};
  for (size_t at = 0; at < size_; at += sizeof zeroes) {
    const size_t bytes = std::min(sizeof zeroes, size_ - at);
    if (std::memcmp(data_ + at, zeroes, bytes) == 0) continue;
    std::memcpy(static_cast<std::byte*>(file) + at, data_ + at, bytes);
  }
  // mremap replaces the mapping in one step, so a reader in this process sees the same bytes
  // throughout.
  if (mremap(file, size_, size_, MREMAP_MAYMOVE | MREMAP_FIXED, data_) == MAP_FAILED) {
    const int cause = errno;
    munmap(file, size_);
    throw std::system_error(cause, std::generic_category());
  }
}

int64_t thread_cpu_ns() {
  timespec time;
  if (clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time) != 0) return -1;
  return time.tv_sec * int64_t{1'000'000'000} + time.tv_nsec;
}

Pages::~Pages() { munmap(data_, size_); }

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

Pages::~Pages() { std::free(data_); }

bool Pages::renew() noexcept {
  std::memset(data_, 0, size_);
  return true;
}

void Pages::move_to_file(int) {
  throw std::system_error(std::make_error_code(std::errc::function_not_supported));
}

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

void on_fork([[maybe_unused]] void (*before)(), [[maybe_unused]] void (*in_parent)(),
             [[maybe_unused]] void (*in_child)()) {
#if !defined(_WIN32)
  if (pthread_atfork(before, in_parent, in_child) != 0) throw std::bad_alloc();
#endif
}

}  // namespace opscope
