// A shadow is a copy of a kernel class's vtable in which the hook replaces Compute. A kernel is
// hooked by pointing its vtable pointer at a shadow.
//
// The kernels of one class in one graph of one session share a shadow, so other sessions are not
// affected. One shadow per kernel would be simpler, but would cost a real model two cache misses
// for every operator.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "memory/peek.h"
#include "onnxruntime/layout.h"
#include "recorder/recorder.h"

namespace opscope::onnxruntime {

// Has the same ABI as the runtime's Status, which is one pointer with a non-trivial destructor.
// Because of the destructor, a function returns it through a hidden pointer argument. The hook only
// passes a Status on, and never destroys it.
struct Status {
  Status(const Status&) = delete;
  ~Status() {}
  void* state;
};

using Compute = Status (*)(void* kernel, void* context);

// A kernel's operator id, with the bit kUnseen set until the kernel's first call.
// Relaxed: a label is written before the kernel is hooked, and later only to clear kUnseen. A
// thread that still sees the bit describes the operator again, which has no effect.
using Label = BasicCell<OperatorId>;
constexpr OperatorId kUnseen = OperatorId{1} << 31;

class Describer;

class alignas(64) Shadow {
 public:
  // Returns a shadow for each kernel, with `stand_in` in place of Compute. The kernels are not
  // changed yet. Throws std::runtime_error if a vtable is unreadable or is already a shadow.
  static std::vector<std::shared_ptr<Shadow>> make_all(const Layout& layout,
                                                       const std::vector<Kernel>& kernels,
                                                       Compute stand_in);

  // Points each kernel at its shadow. The kernels then own the shadows: a shadow is freed when the
  // last of its kernels is destroyed.
  static void install(const std::vector<Kernel>& kernels,
                      const std::vector<std::shared_ptr<Shadow>>& shadows) noexcept;

  // Restores a kernel's original vtable, if the kernel has a shadow. No run may be in flight.
  static void remove(void* kernel) noexcept;

  // Points a kernel at this shadow if `in_place` is true, and otherwise at its original vtable.
  // Unlike `remove`, this frees nothing.
  void set_in_place(Address kernel, bool in_place) noexcept {
    *reinterpret_cast<Address*>(kernel) = in_place ? address_of(this) + first_slot() : own_vtable_;
  }

  static Shadow& of(const void* kernel) noexcept {
    return *reinterpret_cast<Shadow*>(*static_cast<const Address*>(kernel) - first_slot());
  }

  // These two are cheap: the runtime has just followed the same pointers, so they are in the cache.
  Address info_of(const void* kernel) const noexcept {
    return word_at(address_of(kernel) + kernel_info_);
  }
  Label& label_of(const void* kernel) const noexcept {
    return labels_[word_at(word_at(info_of(kernel) + node_) + node_index_)];
  }

  Shadow(const Shadow&) = delete;
  ~Shadow();

  // Sets the recorder, and registers the Compute slot as one of its switches, so that a pause can
  // bypass the hook. Throws std::bad_alloc.
  void record_to(const std::shared_ptr<Recorder>& to);

  // The members that the hook needs on every call come first, in one cache line.
  Compute compute = nullptr;  // The kernel class's original Compute.
  std::shared_ptr<Recorder> recorder;

 private:
  // A vtable does not store its length, so the copy is far longer than any kernel's vtable. The
  // words before the first slot hold the type_info pointer and the offsets of base classes.
  static constexpr size_t kWordsBefore = 8, kSlots = 64;

  Shadow(const Layout& layout, const Peek& peek, Address own_vtable, Compute stand_in);
  static void destroy(void* kernel);
  static Address first_slot() noexcept;
  Cell* compute_slot() noexcept;
  static Address word_at(Address at) noexcept { return *reinterpret_cast<const Address*>(at); }

  uint32_t kernel_info_, node_, node_index_;
  std::shared_ptr<Label[]> labels_;  // By node index, for the whole graph.

  Address own_vtable_;
  size_t kernels_ = 0;
  std::shared_ptr<Shadow> self_;  // Keeps this shadow alive while any kernel uses it.
  Address vtable_[kWordsBefore + kSlots] = {};

 public:
  const size_t run_key;
  std::shared_ptr<const Describer> describer;
};

inline Address Shadow::first_slot() noexcept {
#pragma GCC diagnostic push
// offsetof is safe here, because Shadow has no base class and no virtual function.
#pragma GCC diagnostic ignored "-Winvalid-offsetof"
  return offsetof(Shadow, vtable_) + kWordsBefore * kWord;
#pragma GCC diagnostic pop
}

}  // namespace opscope::onnxruntime
