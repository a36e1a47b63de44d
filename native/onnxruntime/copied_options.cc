#include "onnxruntime/copied_options.h"

#include <atomic>
#include <cstddef>

#include "recorder/platform.h"

namespace opscope::onnxruntime {
namespace {

// How far below a marked frame the copy of the options may be. This is far more than the few stack
// frames in between need. It is also less stack than any run needs, so the whole range lies in the
// calling thread's own stack.
constexpr size_t kReach = 32 * 1024;
constexpr size_t kMaxFrames = 1024;

// The marked frames. All accesses are relaxed. A mark matters only to the kernels of its own run,
// and the runtime synchronises when it passes those kernels to its threads. A frame is unmarked
// before its memory can be reused.
std::atomic<Address> frames[kMaxFrames];
std::atomic<size_t> slots_ever_used{0};

// In the child of a fork, new threads reuse the stacks of the parent's other threads. Old marks
// would match those stacks by mistake.
void unmark_all() {
  for (size_t slot = 0; slot < slots_ever_used.load(std::memory_order_relaxed); ++slot) {
    frames[slot].store(0, std::memory_order_relaxed);
  }
}
[[maybe_unused]] const bool watches_forks = (on_fork(nullptr, nullptr, unmark_all), true);

// Replaces `from` with `to` in the first slot that holds `from`. Returns that slot, or kMaxFrames
// if there is none.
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
