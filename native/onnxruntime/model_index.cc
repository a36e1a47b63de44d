#include "onnxruntime/model_index.h"

namespace opscope::onnxruntime {
namespace {

constexpr int kMaxSteps = 32;  // Through nodes that pass a value on. A damaged graph has cycles.

bool passes_on(const ModelNode& node) {
  return (node.op_type == "Identity" || node.op_type == "Dropout") && !node.inputs.empty();
}

}  // namespace

ModelIndex::ModelIndex(const ModelGraph& graph) : graph_(graph), is_foldable_(size()) {
  names_.reserve(size());
  values_.reserve(2 * size());
  for (int node = 0; node < int(size()); ++node) {
    const auto [entry, is_new] = names_.emplace(graph.nodes[node].name, node);
    if (!is_new) entry->second = kNoNode;
    for (const std::string& output : graph.nodes[node].outputs) {
      if (!output.empty()) values_[output].writer = node;
    }
  }
  for (int node = 0; node < int(size()); ++node) {
    for (const std::string& input : graph.nodes[node].inputs) {
      if (input.empty()) continue;
      Value& value = values_[origin(input)];
      if (!passes_on(graph.nodes[node])) value.readers.push_back(node);
    }
  }
  find_foldable_nodes();
}

// The runtime accepts nodes in any order, so this does not rely on their order.
void ModelIndex::find_foldable_nodes() {
  std::vector<size_t> open_inputs(size());
  std::vector<int> found;
  const auto mark = [&](int node) {
    if (is_foldable_[node] || !graph_.nodes[node].bodies.empty()) return;
    is_foldable_[node] = true;
    found.push_back(node);
  };
  for (const auto& [name, value] : values_) {
    if (value.writer == kNoNode && graph_.constants.count(std::string(name))) continue;
    for (const int reader : value.readers) ++open_inputs[reader];
  }
  for (int node = 0; node < int(size()); ++node) {
    const ModelNode& each = graph_.nodes[node];
    if (passes_on(each)) continue;
    if (open_inputs[node] == 0 || each.op_type == "Shape" || each.op_type == "Size") mark(node);
  }
  while (!found.empty()) {
    const int node = found.back();
    found.pop_back();
    for (const std::string& output : graph_.nodes[node].outputs) {
      if (writer(output) != node) continue;
      for (const int reader : readers(output)) {
        if (open_inputs[reader] == 0) break;  // A damaged node has the same output twice.
        if (--open_inputs[reader] == 0) mark(reader);
      }
    }
  }
}

int ModelIndex::named(std::string_view name) const {
  const auto entry = names_.find(name);
  return entry == names_.end() ? kNoNode : entry->second;
}

int ModelIndex::writer(std::string_view value) const {
  const auto entry = values_.find(value);
  return entry == values_.end() ? kNoNode : entry->second.writer;
}

std::string_view ModelIndex::origin(std::string_view value) const {
  for (int step = 0; step < kMaxSteps; ++step) {
    const int node = writer(value);
    if (node == kNoNode || !passes_on(graph_.nodes[node])) break;
    value = graph_.nodes[node].inputs[0];
  }
  return value;
}

const std::vector<int>& ModelIndex::readers(std::string_view value) const {
  static const std::vector<int> none;
  const auto entry = values_.find(origin(value));
  return entry == values_.end() ? none : entry->second.readers;
}

const std::vector<int64_t>* ModelIndex::dims_of(std::string_view value) const {
  if (const int node = producer(value); node != kNoNode) {
    const ModelNode& each = graph_.nodes[node];
    const bool converts = each.op_type == "Cast" || each.op_type == "DequantizeLinear";
    if (!converts || each.inputs.empty()) return nullptr;
    value = each.inputs[0];
  }
  const auto entry = graph_.constants.find(std::string(origin(value)));
  return entry == graph_.constants.end() ? nullptr : &entry->second;
}

}  // namespace opscope::onnxruntime
