// The few things that the recorder needs from the operating system and the CPU.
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

  // Copies the content into a file, and maps the file at the same address. The file must have this
  // size, and its space must already be reserved. Nothing may write to the memory during the call.
  // On failure it throws std::system_error and leaves the memory as it was.
  void move_to_file(int descriptor);

  // Replaces the memory with private zeroed memory at the same address. If this fails, the memory
  // may no longer be mapped.
  [[nodiscard]] bool renew() noexcept;

 private:
  std::byte* data_;
  size_t size_;
};

// The calling thread's id, as `top -H` and Python's `threading.get_native_id` show it.
uint64_t native_thread_id();

// Identifies the calling thread at the cost of one load. The token is never zero, and no two live
// threads have the same token.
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

// The calling thread's CPU time, or -1 if it is not available.
int64_t thread_cpu_ns();

// Registers functions to run around every fork. Does nothing where there is no fork.
void on_fork(void (*before)(), void (*in_parent)(), void (*in_child)());

// Prefetches a cache line that is about to be written.
inline void prefetch([[maybe_unused]] const void* address) {
#if defined(__GNUC__) && defined(__x86_64__)
  // __builtin_prefetch would prefetch for reading only. A cache line that another core holds would
  // then be fetched twice: once to read it and once to write it.
  asm volatile("prefetchw (%0)" : : "r"(address));
#elif defined(__GNUC__)
  __builtin_prefetch(address, 1);
  asm volatile("");  // Without this, GCC removes a loop that only prefetches.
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
