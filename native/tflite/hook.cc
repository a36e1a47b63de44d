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
    const std::vector<Graph::Entry> plan = subgraph.graph().plan();
    subgraph.graph().note_nodes(plan, hook.names_);
    if (delegate == &hook.after_) subgraph.arm(plan);
  } catch (const std::exception& error) {
    hook.capture_.fail(error.what());
  }
  return kOk;
}

// The runtime tells the profiler when XNNPACK has made all of its partitions, and the Subgraph then
// hooks the whole plan.
void Hook::enter(Context* context, size_t library) noexcept try {
  const void* const interpreter = context->get_external_context(context, kCpuBackendContext);
  if (Subgraph::of(context) || (library_ && interpreter != interpreter_)) return;
  library_ = library;
  interpreter_ = interpreter;
  Subgraph& subgraph = subgraph_of(context);
  const std::vector<Graph::Entry> nodes = subgraph.graph().nodes_before_partition();
  subgraph.graph().note_nodes(nodes, names_);
  subgraph.arm(nodes);
} catch (const std::exception& error) {
  capture_.fail(error.what());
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

int Hook::subgraph_naming(size_t tensor, const std::string& name) const {
  int found = -1;
  for (size_t i = 0; i < subgraphs_.size(); ++i) {
    const Context& context = *subgraphs_[i]->graph().context();
    const char* const given =
        tensor < context.tensor_count ? context.tensors[tensor].name : nullptr;
    if (!given || name != given) continue;
    if (found >= 0) return -1;
    found = i;
  }
  return found;
}

std::vector<int> Hook::declared_shape(size_t subgraph, int tensor) const {
  const Tensor& found = subgraphs_.at(subgraph)->graph().tensors()[tensor];
  const bool has_signature = found.dims_signature && found.dims_signature->size;
  const IntArray* const shape = has_signature ? found.dims_signature : found.dims;
  return shape ? std::vector<int>(shape->begin(), shape->end()) : std::vector<int>();
}

void Hook::note_result(size_t subgraph, int tensor) {
  if (subgraph < subgraphs_.size()) subgraphs_[subgraph]->graph().tensors().note_result(tensor);
}

void Hook::set_attached(bool attached) {
  for (const auto& subgraph : subgraphs_) subgraph->set_attached(attached);
}

}  // namespace opscope::tflite
