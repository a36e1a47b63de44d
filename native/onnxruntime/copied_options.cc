#include "onnxruntime/copied_options.h"

#include <atomic>
#include <cstddef>

#include "recorder/platform.h"

namespace opscope::onnxruntime {
namespace {

// Far more than the few frames between ours and the copy take, and less than a run needs anyway,
// so all of it is the caller's own stack.
constexpr size_t kReach = 32 * 1024;
constexpr size_t kMaxFrames = 1024;

// All relaxed: a mark matters only to its own run's kernels, and the runtime's hand-over to its
// threads orders those after it. A frame is unmarked before its memory can hold anything else.
std::atomic<Address> frames[kMaxFrames];
std::atomic<size_t> slots_ever_used{0};

// The child of a fork gives the stacks of its parent's other threads to new ones.
void unmark_all() {
  for (size_t slot = 0; slot < slots_ever_used.load(std::memory_order_relaxed); ++slot) {
    frames[slot].store(0, std::memory_order_relaxed);
  }
}
[[maybe_unused]] const bool watches_forks = (on_fork(nullptr, nullptr, unmark_all), true);

// Gives the slot that held `from`, or kMaxFrames.
size_t replace(Address from, Address to) {
  size_t slot = 0;
  for (Address found = from; slot < kMaxFrames; ++slot, found = from) {
    if (frames[slot].compare_exchange_strong(found, to, std::memory_order_relaxed)) break;
  }
  return slot;
}

}  // namespace

void mark_frame(Address frame, Recorder& recorder) noexcept {
  const size_t slot = replace(0, frame);
  if (slot == kMaxFrames) return recorder.note_fault("too many runs were in flight to tell apart");
  size_t used = slots_ever_used.load(std::memory_order_relaxed);
  while (used <= slot &&
         !slots_ever_used.compare_exchange_weak(used, slot + 1, std::memory_order_relaxed)) {
  }
}

void unmark_frame(Address frame) noexcept { replace(frame, 0); }

Address key_of_options(Address options) noexcept {
  for (size_t slot = 0; slot < slots_ever_used.load(std::memory_order_relaxed); ++slot) {
    const Address frame = frames[slot].load(std::memory_order_relaxed);
    if (frame - options < kReach) return frame;
  }
  return options;
}

}  // namespace opscope::onnxruntime
