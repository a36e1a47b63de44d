#include "allocations.h"

#include <sys/mman.h>

#include <cstdlib>
#include <new>
#include <utility>

namespace opscope::test {
namespace {

thread_local AllocationHook* current_hook = nullptr;

}  // namespace

AllocationHook::AllocationHook(std::function<bool(uint64_t)> allow) : allow_(std::move(allow)) {
  current_hook = this;
}

AllocationHook::~AllocationHook() { current_hook = nullptr; }

bool AllocationHook::next_is_allowed() {
  AllocationHook* const hook = std::exchange(current_hook, nullptr);
  const bool allowed = !hook || hook->allow_(hook->count_++);
  current_hook = hook;
  return allowed;
}

}  // namespace opscope::test

// The linker sends our calls of mmap here. A lowered RLIMIT_AS would stop the sanitizers too.
extern "C" decltype(mmap) __real_mmap;
extern "C" void* __wrap_mmap(void* at, size_t bytes, int access, int flags, int file, off_t from) {
  if (!opscope::test::AllocationHook::next_is_allowed()) return MAP_FAILED;
  return __real_mmap(at, bytes, access, flags, file, from);
}

// A sanitizer has its own version of every form, so every form is replaced.
void* operator new(size_t bytes, const std::nothrow_t&) noexcept {
  return opscope::test::AllocationHook::next_is_allowed() ? std::malloc(bytes) : nullptr;
}

void* operator new(size_t bytes) {
  if (void* memory = operator new(bytes, std::nothrow)) return memory;
  throw std::bad_alloc();
}

void* operator new[](size_t bytes, const std::nothrow_t&) noexcept {
  return operator new(bytes, std::nothrow);
}

void* operator new[](size_t bytes) { return operator new(bytes); }
void* operator new(size_t bytes, std::align_val_t alignment) {
  if (!opscope::test::AllocationHook::next_is_allowed()) throw std::bad_alloc();
  const auto step = static_cast<size_t>(alignment);
  return std::aligned_alloc(step, (bytes + step - 1) / step * step);
}

void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }
void operator delete(void* memory, size_t, std::align_val_t) noexcept { std::free(memory); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }
void operator delete[](void* memory) noexcept { std::free(memory); }
void operator delete[](void* memory, size_t) noexcept { std::free(memory); }
