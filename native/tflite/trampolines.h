// Trampolines: small functions that replace the kernels' `invoke` functions and lead to the hook.
//
// Each distinct `invoke` function gets its own trampoline, which remembers that function for the
// life of the process. So a node always reaches its kernel, even if the runtime copies the node's
// registration or the hook has been destroyed. If the hook loses track of a node, only that node's
// timing is lost.
#pragma once

#include "tflite/c_api.h"

namespace opscope::tflite {

// A call of a kernel, ready to be made.
struct KernelCall {
  Context* context;
  Node* node;
  Invoke invoke;  // If this is null, the next two members are used.
  InvokeWithData invoke_with_data;
  void* data;

  Status operator()() const {
    return invoke ? invoke(context, node) : invoke_with_data(data, context, node);
  }
};

// Every trampoline of an `invoke` function calls this. It must make the call exactly once. It is
// defined in subgraph.cc.
Status dispatch(const KernelCall& call);

// Makes the call with the hook's profiler hidden. A delegate that sees a profiler spends time on a
// report for it in every call.
Status call_without_profiler(const KernelCall& call);

// Routes a node's calls through `dispatch`, and returns whether that was possible. Calling it twice
// is harmless. `restore` undoes it.
bool reroute(Registration& registration);
void restore(Registration& registration);

// Routes a node's `prepare` through `call_without_profiler`.
void hide_profiler_from_prepare(Registration& registration);

// Makes the delegate call `after_delegation` each time that it has been applied to a subgraph.
void reroute(Delegate& delegate);
void after_delegation(Context* context) noexcept;

}  // namespace opscope::tflite
