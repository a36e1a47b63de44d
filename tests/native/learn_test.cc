// Learns ONNX Runtime's layout from imitations of the canaries.
#include <memory>
#include <string>

#include "harness.h"
#include "onnxruntime/layout.h"

// It has the run-time type that the learning looks for.
namespace onnxruntime {
struct OpKernel {
  virtual ~OpKernel() = default;
  const void* info = nullptr;
  const void* unused[2] = {};
};
}  // namespace onnxruntime

namespace opscope::test {
namespace {

struct ImitatedCanary {
  struct Node {
    size_t index;
    std::string name, type, provider = "CPUExecutionProvider";
    char unused[768] = {};
  };
  // Positions in `session` and in `heap`, in words.
  static constexpr size_t kState = 40, kStateInHeap = 16, kBackPointer = 3, kKernels = 9;

  ImitatedCanary() {
    for (size_t i = 0; i < 3; ++i) {
      infos[i][0] = address_of(&nodes[i]);
      kernels[i].info = infos[i];
      list[i] = address_of(&kernels[i]);
    }
    place_state(kState, kStateInHeap);
    outer[1] = 2;
    outer[4] = address_of(&inner);
    heap[kStateInHeap + 20] = address_of(outer);
    heap[kStateInHeap + 21] = 1;
  }

  void place_state(size_t in_session, size_t in_heap) {
    session[in_session] = address_of(&heap[in_heap]);
    heap[in_heap + kBackPointer] = address_of(&session[2]);
    heap[in_heap + kKernels] = address_of(list);
    heap[in_heap + kKernels + 1] = address_of(list + 3);
  }

  Address session[512] = {}, heap[2048] = {}, list[3], infos[3][4] = {}, outer[8] = {};
  Node nodes[3] = {{0, "first", "Neg"}, {1, "second", "Abs"}, {2, "choice", "If"}};
  ::onnxruntime::OpKernel kernels[3];
  struct {
    Address next = 0;
    std::string attribute = "then_branch";
  } inner;
};

template <class Change>
onnxruntime::Layout learnt_after(Change change) {
  const auto first = std::make_unique<ImitatedCanary>();
  const auto second = std::make_unique<ImitatedCanary>();
  change(*first);
  change(*second);
  return onnxruntime::learn_layout(address_of(first->session), address_of(second->session));
}

TEST(learning_takes_the_shortest_of_several_routes_to_one_vector) {
  const onnxruntime::Layout layout = learnt_after([](ImitatedCanary& canary) {
    // Small allocations just before the state, to which earlier and later members point.
    canary.session[10] = address_of(&canary.heap[ImitatedCanary::kStateInHeap - 4]);
    canary.session[60] = address_of(&canary.heap[ImitatedCanary::kStateInHeap - 8]);
  });
  CHECK_EQ(layout.state, ImitatedCanary::kState * kWord);
  CHECK_EQ(layout.kernels, ImitatedCanary::kKernels * kWord);
  CHECK_EQ(layout.back_pointer, ImitatedCanary::kBackPointer * kWord);
}

TEST(learning_refuses_two_different_vectors) {
  std::string message;
  try {
    learnt_after([](ImitatedCanary& canary) { canary.place_state(60, 1024); });
  } catch (const std::runtime_error& error) {
    message = error.what();
  }
  CHECK_EQ(message, "found 2 candidates for the session's state");
}

}  // namespace
}  // namespace opscope::test
