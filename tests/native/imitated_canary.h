// An imitation of one of ONNX Runtime's canary sessions. imitations/canary.cc is compiled once for
// each way in which the runtime can be built, so its strings and vtables are the compiler's own.
#pragma once

#include <memory>

#include "memory/peek.h"

namespace opscope::test {

struct ImitatedCanary {
  // Positions in `session` and in `heap`, in words.
  static constexpr size_t kState = 40, kStateInHeap = 16, kBackPointer = 3, kKernels = 9;
  static constexpr size_t kSubgraphs = 20, kBodyInHeap = 1536;

  void place_state(size_t in_session, size_t in_heap) {
    session[in_session] = address_of(&heap[in_heap]);
    heap[in_heap + kBackPointer] = address_of(&session[2]);
    heap[in_heap + kKernels] = address_of(list);
    heap[in_heap + kKernels + 1] = address_of(list + 3);
  }

  // The last kernel in `list` is that of the If's branch.
  Address session[512] = {}, heap[2048] = {}, list[4] = {}, infos[4][4] = {}, outer[8] = {};
  // Those whose form depends on the build.
  std::unique_ptr<void, void (*)(void*)> objects{nullptr, nullptr};
};

void imitate_usual(ImitatedCanary& canary);
void imitate_old_strings(ImitatedCanary& canary);
void imitate_without_rtti(ImitatedCanary& canary);
void imitate_old_strings_without_rtti(ImitatedCanary& canary);

}  // namespace opscope::test
