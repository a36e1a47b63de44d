// Each build of this file is a shared library, which exports only the function named by IMITATE.
#include <cstring>
#include <string>

#include "../imitated_canary.h"

// They have the run-time types that the learning looks for.
namespace onnxruntime {
struct InferenceSession {
  virtual ~InferenceSession() = default;
};
struct OpKernel {
  virtual ~OpKernel() = default;
  const void* info = nullptr;
  const void* unused[2] = {};
};
}  // namespace onnxruntime

namespace opscope::test {
namespace {

struct Objects {
  struct Node {
    size_t index;
    std::string name, type, provider = "CPUExecutionProvider";
    char unused[768] = {};
  };
  Node nodes[4] = {{0, "first", "Neg"}, {1, "second", "Abs"}, {2, "choice", "If"}, {0, "", "Exp"}};
  ::onnxruntime::InferenceSession session;
  ::onnxruntime::OpKernel kernels[4];
  struct {
    Address next = 0;
    std::string attribute = "then_branch";
    Address* body = nullptr;
  } inner;
};

}  // namespace

[[gnu::visibility("default")]] void IMITATE(ImitatedCanary& canary) {
  Objects* const objects = new Objects;
  canary.objects = {objects, [](void* owned) { delete static_cast<Objects*>(owned); }};
  std::memcpy(canary.session, static_cast<const void*>(&objects->session), kWord);
  for (size_t i = 0; i < 4; ++i) {
    canary.infos[i][0] = address_of(&objects->nodes[i]);
    objects->kernels[i].info = canary.infos[i];
    canary.list[i] = address_of(&objects->kernels[i]);
  }
  canary.place_state(canary.kState, canary.kStateInHeap);
  canary.outer[1] = 2;
  canary.outer[4] = address_of(&objects->inner);
  canary.heap[canary.kStateInHeap + canary.kSubgraphs] = address_of(canary.outer);
  canary.heap[canary.kStateInHeap + canary.kSubgraphs + 1] = 1;

  Address* const body = objects->inner.body = &canary.heap[canary.kBodyInHeap];
  body[canary.kBackPointer] = address_of(&canary.session[2]);
  body[canary.kKernels] = address_of(canary.list + 3);
  body[canary.kKernels + 1] = address_of(canary.list + 4);
}

}  // namespace opscope::test
