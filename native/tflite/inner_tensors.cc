#include "tflite/inner_tensors.h"

#include <algorithm>

namespace opscope::tflite {
namespace {

int last_of(const std::vector<int>& group) { return *std::max_element(group.begin(), group.end()); }

}  // namespace

// If a delegate allows no dynamic tensors, the runtime works out every shape before it applies the
// delegate, and does both again after each resize.
InnerTensors::InnerTensors(const Graph& graph, const Node& partition, const Attribution& groups,
                           const Values* values)
    : graph_(graph),
      partition_(partition),
      values_(values),
      are_resized_by_runtime_(partition.delegate->prepare &&
                              !(partition.delegate->flags & kAllowsDynamicTensors)),
      has_undeclared_shape_(graph.tensors().has_undeclared_shape(partition)) {
  for (const std::vector<int>& group : groups) {
    for (const int index : group) {
      if (index == last_of(group)) continue;
      for (const int tensor : *node(index).outputs) {
        if (is_inside(partition, tensor)) fused_writers_[tensor] = index;
      }
    }
  }
}

void InnerTensors::keep_certain_sizes(Operand& operand) const {
  if (are_resized_by_runtime_) return;
  const IntArray* const declared = graph_.tensors()[operand.tensor].dims_signature;
  if (declared && declared->size) operand.shape.assign(declared->begin(), declared->end());
  if (has_undeclared_shape_) operand.shape.assign(operand.shape.size(), -1);
  if (std::count(operand.shape.begin(), operand.shape.end(), -1)) operand.bytes = kAbsent;
}

void InnerTensors::update(Operand& operand) const {
  if (operand.is_weight() || !is_inside(partition_, operand.tensor)) return;
  const bool has_value = values_ && !fused_writers_.count(operand.tensor);
  const auto value = has_value ? values_->of(operand.tensor) : std::nullopt;
  operand.address = value ? value->data : 0;
  if (!operand.address) return keep_certain_sizes(operand);
  // XNNPACK's own figure for the bytes never shrinks, so this scales the runtime's stale figure.
  const uint64_t before = element_count(operand.shape), count = element_count(value->shape);
  operand.bytes = before && operand.bytes % before == 0 ? operand.bytes / before * count : kAbsent;
  // XNNPACK may give a scalar an axis.
  if (count != before || value->shape.size() == operand.shape.size()) operand.shape = value->shape;
}

Operands InnerTensors::inputs_of(const Node& reader) const {
  Operands inputs = graph_.tensors().inputs_of(reader);
  for (Operand& input : inputs) {
    update(input);
    // The limit guards against a damaged model whose nodes form a cycle.
    for (size_t steps = 0; steps < fused_writers_.size(); ++steps) {
      const auto writer = fused_writers_.find(input.tensor);
      if (writer == fused_writers_.end()) break;
      Operands earlier = graph_.tensors().inputs_of(node(writer->second));
      const auto read = std::find_if(earlier.begin(), earlier.end(),
                                     [](const Operand& each) { return !each.is_weight(); });
      if (read == earlier.end()) break;
      update(*read);
      input.tensor = read->tensor;
      input.bytes = read->bytes;
      input.address = read->address;
    }
  }
  return inputs;
}

Operands InnerTensors::inputs_of(const std::vector<int>& group) const {
  return group.empty() ? Operands() : inputs_of(node(group.front()));
}

Operands InnerTensors::outputs_of(const std::vector<int>& group) const {
  if (group.empty()) return {};
  Operands outputs = graph_.tensors().outputs_of(node(last_of(group)));
  for (Operand& output : outputs) update(output);
  return outputs;
}

Operands InnerTensors::all_read_by(const std::vector<int>& group) const {
  Operands all = inputs_of(group);
  uint64_t position = group.empty() ? 0 : node(group.front()).inputs->size;
  for (size_t i = 1; i < group.size(); ++i) {
    for (Operand& input : inputs_of(node(group[i]))) {
      const auto is_same = [&](const Operand& each) { return each.tensor == input.tensor; };
      if (input.is_weight() || std::any_of(all.begin(), all.end(), is_same)) continue;
      input.position = position++;
      all.push_back(std::move(input));
    }
  }
  return all;
}

}  // namespace opscope::tflite
