// Preload this to measure the memory of a run's tensors. Without its arena, ONNX Runtime takes each
// tensor as aligned memory. Its profiler reads the clock after each operator, before it frees
// that operator's inputs. The process must run the model on one thread.

#include <dlfcn.h>

#include <cstddef>
#include <ctime>

extern "C" void* __libc_memalign(size_t alignment, size_t size);
extern "C" void __libc_free(void* memory);

namespace {

struct Allocation {
  void* memory;
  size_t size;
} allocations[4096];
size_t count = 0, live = 0, peak = 0;
thread_local bool is_measuring __attribute__((tls_model("initial-exec"))) = false;

}  // namespace

extern "C" void start_measuring() { is_measuring = true; }
extern "C" size_t peak_bytes() { return peak; }

extern "C" void* aligned_alloc(size_t alignment, size_t size) noexcept {
  void* const memory = __libc_memalign(alignment, size);
  if (is_measuring) {
    allocations[count++] = {memory, size};
    live += size;
  }
  return memory;
}

extern "C" int posix_memalign(void** memory, size_t alignment, size_t size) noexcept {
  *memory = aligned_alloc(alignment, size);
  return 0;
}

extern "C" void free(void* memory) noexcept {
  for (size_t i = 0; is_measuring && i < count; ++i) {
    if (allocations[i].memory != memory) continue;
    live -= allocations[i].size;
    allocations[i] = allocations[--count];
    break;
  }
  __libc_free(memory);
}

extern "C" int clock_gettime(clockid_t clock, timespec* time) noexcept {
  static const auto real =
      reinterpret_cast<int (*)(clockid_t, timespec*)>(dlsym(RTLD_NEXT, "clock_gettime"));
  if (is_measuring && live > peak) peak = live;
  return real(clock, time);
}
