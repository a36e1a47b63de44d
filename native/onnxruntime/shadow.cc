#include "onnxruntime/shadow.h"

#include <algorithm>
#include <stdexcept>
#include <unordered_map>
#include <utility>

namespace opscope::onnxruntime {
namespace {

// OpKernel declares its virtual destructor first, which takes two vtable slots, and then Compute.
// The self-check proves both slot numbers on a canary before any other session is hooked.
constexpr size_t kDeletingDestructorSlot = 1, kComputeSlot = 2;

Address slot_of(const void* kernel, size_t slot) {
  return (*static_cast<const Address* const*>(kernel))[slot];
}

}  // namespace

Shadow::Shadow(const Layout& layout, const Peek& peek, Address own_vtable, Compute stand_in)
    : kernel_info_(layout.kernel_info),
      node_(layout.node),
      node_index_(layout.node_index),
      own_vtable_(own_vtable),
      run_key(layout.run_key) {
  const auto words = peek.words(own_vtable - kWordsBefore * kWord, sizeof vtable_);
  std::copy(words.begin(), words.end(), vtable_);
  Address* const slots = vtable_ + kWordsBefore;
  if (!slots[kComputeSlot]) throw std::runtime_error("a kernel's vtable cannot be read");
  if (slots[kDeletingDestructorSlot] == reinterpret_cast<Address>(destroy)) {
    throw std::runtime_error("the session's operators are already being recorded");
  }
  compute = reinterpret_cast<Compute>(slots[kComputeSlot]);
  slots[kComputeSlot] = reinterpret_cast<Address>(stand_in);
  slots[kDeletingDestructorSlot] = reinterpret_cast<Address>(destroy);
}

Cell* Shadow::compute_slot() noexcept {
  return reinterpret_cast<Cell*>(&vtable_[kWordsBefore + kComputeSlot]);
}

Shadow::~Shadow() {
  if (recorder) recorder->remove_switch(compute_slot());
}

void Shadow::record_to(const std::shared_ptr<Recorder>& to) {
  to->add_switch(compute_slot(), reinterpret_cast<Address>(compute));
  recorder = to;
}

std::vector<std::shared_ptr<Shadow>> Shadow::make_all(const Layout& layout,
                                                      const std::vector<Kernel>& kernels,
                                                      Compute stand_in) {
  struct Graph {
    size_t nodes = 0;
    std::shared_ptr<Label[]> labels;
    std::unordered_map<Address, std::shared_ptr<Shadow>> by_vtable;
  };
  std::unordered_map<uint64_t, Graph> graphs;
  for (const Kernel& kernel : kernels) {
    size_t& nodes = graphs[kernel.description.graph].nodes;
    nodes = std::max<size_t>(nodes, kernel.description.index + 1);
  }
  const Peek peek;
  std::vector<std::shared_ptr<Shadow>> made;
  for (const Kernel& kernel : kernels) {
    Graph& graph = graphs[kernel.description.graph];
    if (!graph.labels) graph.labels.reset(new Label[graph.nodes]());
    std::shared_ptr<Shadow>& shadow = graph.by_vtable[word_at(kernel.object)];
    if (!shadow) {
      shadow.reset(new Shadow(layout, peek, word_at(kernel.object), stand_in));
      shadow->labels_ = graph.labels;
    }
    made.push_back(shadow);
  }
  return made;
}

void Shadow::install(const std::vector<Kernel>& kernels,
                     const std::vector<std::shared_ptr<Shadow>>& shadows) noexcept {
  for (size_t i = 0; i < kernels.size(); ++i) {
    if (shadows[i]->kernels_++ == 0) shadows[i]->self_ = shadows[i];
    // A release store, so that a thread that is already running and reads the new vtable pointer
    // sees a fully initialised shadow.
    __atomic_store_n(reinterpret_cast<Address*>(kernels[i].object),
                     address_of(shadows[i].get()) + first_slot(), __ATOMIC_RELEASE);
  }
}

// One thread destroys all of a graph's kernels, so `kernels_` needs no lock.
void Shadow::remove(void* kernel) noexcept {
  if (slot_of(kernel, kDeletingDestructorSlot) != reinterpret_cast<Address>(destroy)) return;
  Shadow& shadow = of(kernel);
  shadow.set_in_place(address_of(kernel), false);
  if (--shadow.kernels_ == 0) std::exchange(shadow.self_, nullptr);
}

void Shadow::destroy(void* kernel) {
  remove(kernel);
  reinterpret_cast<void (*)(void*)>(slot_of(kernel, kDeletingDestructorSlot))(kernel);
}

}  // namespace opscope::onnxruntime
