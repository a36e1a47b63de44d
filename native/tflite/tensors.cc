#include "tflite/tensors.h"

#include <algorithm>
#include <iterator>

#include "memory/peek.h"
#include "tflite/type_names.h"

namespace opscope::tflite {

void Tensors::note_node(const Node& node, bool can_unpack) {
  bool reads_only_weights = true;
  for (const int index : *node.inputs) {
    if (index == kOmittedTensor || is_weight(index)) continue;
    reads_only_weights = false;
    if (const IntArray* dims = (*this)[index].dims) {
      stored_shapes_.try_emplace(index, dims->begin(), dims->end());
    }
  }
  if (can_unpack && reads_only_weights)
    unpacked_.insert(node.outputs->begin(), node.outputs->end());
}

bool Tensors::is_weight(int index) const {
  return (*this)[index].allocation_type == kConstantAllocation || unpacked_.count(index);
}

bool Tensors::unpacks_weights(const Node& node) const {
  return node.outputs->size && unpacked_.count(*node.outputs->begin());
}

Operands Tensors::operands(const Node& node, const IntArray& indices) const {
  Operands found;
  for (int position = 0; position < indices.size; ++position) {
    const int index = indices.begin()[position];
    if (index == kOmittedTensor || (node.delegate && is_weight(index))) continue;
    const Tensor& tensor = (*this)[index];
    Operand& operand = found.emplace_back();
    operand.tensor = index;
    operand.name = tensor.name ? tensor.name : "";
    operand.dtype = kTensorTypes[size_t(tensor.type) < std::size(kTensorTypes) ? tensor.type : 0];
    if (tensor.dims) operand.shape.assign(tensor.dims->begin(), tensor.dims->end());
    operand.scale = tensor.scale;
    operand.zero_point = tensor.zero_point;
    operand.position = position;
    operand.bytes = tensor.bytes;
    operand.address = address_of(tensor.data);
  }
  return found;
}

Operands Tensors::inputs_of(const Node& node) const {
  Operands inputs = operands(node, *node.inputs);
  for (Operand& input : inputs) {
    if (is_weight(input.tensor)) input.role = Operand::kWeight;
  }
  return inputs;
}

Operands Tensors::outputs_of(const Node& node) const {
  Operands outputs = operands(node, *node.outputs);
  for (Operand& output : outputs) {
    output.role = results_.count(output.tensor) ? Operand::kResult : Operand::kOutput;
  }
  return outputs;
}

bool Tensors::has_undeclared_shape(const Node& node) const {
  for (const int index : *node.inputs) {
    const auto stored = stored_shapes_.find(index);
    if (stored == stored_shapes_.end()) continue;
    const IntArray *dims = (*this)[index].dims, *declared = (*this)[index].dims_signature;
    if (!dims || size_t(dims->size) != stored->second.size()) return true;
    for (int axis = 0; axis < dims->size; ++axis) {
      const bool is_free = declared && axis < declared->size && declared->begin()[axis] < 0;
      if (!is_free && dims->begin()[axis] != stored->second[axis]) return true;
    }
  }
  return false;
}

uintptr_t Tensors::lasting_address(int index) const {
  const auto borrowed = borrowed_addresses_.find(index);
  return borrowed == borrowed_addresses_.end() ? address_of(&(*this)[index]) : borrowed->second;
}

std::vector<TensorDescription> Tensors::link(Operands inputs, const Operands& outputs) {
  for (const Operand& output : outputs) {
    const auto lender = std::find_if(inputs.begin(), inputs.end(), [&](const Operand& input) {
      return input.address && input.address == output.address;
    });
    if (lender == inputs.end()) {
      borrowed_addresses_.erase(output.tensor);
    } else {
      borrowed_addresses_[output.tensor] = lasting_address(lender->tensor);
    }
  }
  // An unpacked weight is written once, and is no part of a run's memory.
  std::copy_if(outputs.begin(), outputs.end(), std::back_inserter(inputs),
               [&](const Operand& output) { return !is_weight(output.tensor); });
  for (Operand& operand : inputs) operand.address = lasting_address(operand.tensor);
  return descriptions_of(inputs);
}

}  // namespace opscope::tflite
