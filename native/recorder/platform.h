// The few things that the recorder needs from the operating system and the CPU.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>

namespace opscope {

constexpr uint64_t kPageBytes = 4096;

// Memory whose pages cost nothing until they are touched.
class Pages {
 public:
  // Private, zeroed memory. Throws std::bad_alloc.
  explicit Pages(size_t bytes);
  // A shared mapping of a file, whose space must already be reserved. Throws std::system_error.
  Pages(int descriptor, size_t bytes);
  Pages(Pages&& other) noexcept : data_(std::exchange(other.data_, nullptr)), size_(other.size_) {}
  ~Pages() { release(); }

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }

  // Gives the memory back now. It must not be accessed again.
  void release() noexcept;

 private:
  std::byte* data_;
  size_t size_;
};

// Has the kernel map these bytes of a Pages for writing now. It is only a hint, and changes no
// data.
void map_for_writing(void* from, size_t bytes);

// How much of something a new block may take: its fair share, and the most that it may take if even
// its smallest form is larger than that share.
struct Room {
  uint64_t share = ~uint64_t{0}, most = ~uint64_t{0};
};

// The room under a limit on the address space, as `ulimit -v` sets. All blocks share a sixteenth of
// the limit, and none takes more than a quarter of what is free.
Room address_space_room();

uint64_t random_bits();
// Never 0, and small enough for a signed 64-bit column.
inline uint64_t random_id() { return random_bits() >> 2 | 1; }
uint64_t process_id();
std::string host_name();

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
