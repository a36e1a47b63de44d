// The little that the recorder needs from the operating system.
#pragma once

#include <cstddef>
#include <cstdint>

namespace opscope {

// Zeroed memory whose pages cost nothing until they are touched. Throws std::bad_alloc.
class Pages {
 public:
  explicit Pages(size_t bytes);
  ~Pages();
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }

  // Copies the content into a file of this size, whose space is already reserved, and maps that
  // in its place. Nothing may write meanwhile. Throws std::system_error, and then changes nothing.
  void move_to_file(int descriptor);

  // Puts fresh private zeroes in its place. If that fails, the memory may be gone.
  [[nodiscard]] bool renew() noexcept;

 private:
  std::byte* data_;
  size_t size_;
};

// The calling thread's id, as `top -H` and Python's `threading.get_native_id` show it.
uint64_t native_thread_id();

// Not zero, and another for each thread that is alive. It costs one load.
inline uintptr_t thread_token() {
  uintptr_t token;
#if defined(__linux__) && defined(__x86_64__) && defined(__LP64__)
  asm("mov %%fs:0, %0" : "=r"(token));
#elif defined(__linux__) && defined(__aarch64__)
  asm("mrs %0, tpidr_el0" : "=r"(token));
#else
  static thread_local char own;
  token = reinterpret_cast<uintptr_t>(&own);
#endif
  return token;
}

// How long the calling thread has been on a CPU, or -1 if that cannot be told.
int64_t thread_cpu_ns();

// Registers functions to run around every fork. Does nothing where there is no fork.
void on_fork(void (*before)(), void (*in_parent)(), void (*in_child)());

// Starts to fetch a cache line that is about to be written.
inline void prefetch([[maybe_unused]] const void* address) {
#if defined(__GNUC__) && defined(__x86_64__)
  // The builtin would only ask to read it, and another core's line would then be fetched twice.
  asm volatile("prefetchw (%0)" : : "r"(address));
#elif defined(__GNUC__)
  __builtin_prefetch(address, 1);
  asm volatile("");  // Or GCC removes a loop that only prefetches, as having no effect.
#endif
}

// The position of the highest set bit. `value` must not be zero.
inline int highest_bit(uint64_t value) {
#if defined(__GNUC__)
  return 63 - __builtin_clzll(value);
#else
  int bit = 0;
  while (value >>= 1) ++bit;
  return bit;
#endif
}

}  // namespace opscope
