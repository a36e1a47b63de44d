#include "tflite/hook.h"

#include <stdexcept>

namespace opscope::tflite {

// Without kAllowsDynamicTensors, applying a delegate would freeze the graph's shapes.
Hook::Hook() : before_{this, prepare, {}, kAllowsDynamicTensors, nullptr}, after_(before_) {}

// The runtime calls this for each subgraph, and again whenever it undoes and reapplies its
// delegates. It never returns an error, because the runtime would then drop every delegate.
Status Hook::prepare(Context* context, Delegate* delegate) noexcept {
  Hook& hook = *static_cast<Hook*>(delegate->data);
  try {
    Subgraph& subgraph = hook.subgraph_of(context);
    subgraph.disarm();
    subgraph.graph().note_nodes(hook.names_);
    if (delegate == &hook.after_) subgraph.arm();
  } catch (const std::exception& error) {
    hook.capture_.fail(error.what());
  }
  return kOk;
}

Subgraph& Hook::subgraph_of(Context* context) {
  for (const auto& subgraph : subgraphs_) {
    if (subgraph->graph().context() == context) return *subgraph;
  }
  if (context->profiler) throw std::runtime_error("the interpreter already has a profiler");
  return *subgraphs_.emplace_back(std::make_unique<Subgraph>(context, subgraphs_.size(), capture_));
}

void Hook::start(std::shared_ptr<Recorder> recorder, const XnnpackLayout* layout) {
  if (!capture_.failure.empty()) throw std::runtime_error(capture_.failure);
  if (subgraphs_.empty()) throw std::runtime_error("the interpreter did not call our delegate");
  if (layout) capture_.layout = *layout;
  capture_.recorder = std::move(recorder);
}

void Hook::start_learning(std::shared_ptr<Recorder> recorder) {
  start(std::move(recorder), nullptr);
  capture_.learns_layout = true;
}

XnnpackLayout Hook::learnt_layout() const {
  if (capture_.layout) return *capture_.layout;
  const char* fault = capture_.recorder->fault();
  throw std::runtime_error(fault ? fault : "XNNPACK reported nothing of the canary");
}

const Context* Hook::context_holding(size_t tensor, Address data) const {
  for (const auto& subgraph : subgraphs_) {
    const Context* const context = subgraph->graph().context();
    if (tensor < context->tensor_count && address_of(context->tensors[tensor].data) == data) {
      return context;
    }
  }
  return nullptr;
}

void Hook::note_result(size_t subgraph, int tensor) {
  if (subgraph < subgraphs_.size()) subgraphs_[subgraph]->graph().tensors().note_result(tensor);
}

void Hook::set_attached(bool attached) {
  for (const auto& subgraph : subgraphs_) subgraph->set_attached(attached);
}

}  // namespace opscope::tflite
