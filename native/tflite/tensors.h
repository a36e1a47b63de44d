// Describes the tensors of one subgraph's nodes, as the runtime's public structs give them. It
// never reads a tensor's values.
#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "recorder/tensor_description.h"
#include "tflite/c_api.h"

namespace opscope::tflite {

// An input or an output of a node.
struct Operand : TensorDescription {
  int tensor;  // The index of the tensor that holds its data.
};
using Operands = std::vector<Operand>;

inline std::vector<TensorDescription> descriptions_of(const Operands& operands) {
  return {operands.begin(), operands.end()};
}

class Tensors {
 public:
  explicit Tensors(const Context* context) : context_(context) {}

  const Tensor& operator[](int index) const { return context_->tensors[index]; }

  // Call this for each of the model's nodes, in their order, before any input is resized.
  // `can_unpack` is true for a type of node that may turn a stored weight into a plain one.
  void note_node(const Node& node, bool can_unpack);
  void note_result(int index) { results_.insert(index); }

  // Whether the tensor is a constant, or is unpacked from one.
  bool is_weight(int index) const;
  bool unpacks_weights(const Node& node) const;

  // A partition's weights are left out. They are listed with the operators that use them.
  Operands inputs_of(const Node& node) const;
  Operands outputs_of(const Node& node) const;

  // Whether an input of the node has been resized along an axis that the model declares as fixed.
  bool has_undeclared_shape(const Node& node) const;

  // Returns the tensors as `Run::add_call` needs them. Call this for each call, in the calls'
  // order.
  //
  // The runtime may move its arena in the middle of a run, when a dynamic tensor grows. So each
  // tensor gets a made-up address that stays the same. An output that lies where one of the call's
  // inputs does gets that input's.
  std::vector<TensorDescription> link(Operands inputs, const Operands& outputs);

 private:
  Operands operands(const Node& node, const IntArray& indices) const;
  uintptr_t lasting_address(int index) const;

  const Context* context_;
  std::unordered_set<int> unpacked_, results_;
  std::unordered_map<int, std::vector<int>> stored_shapes_;
  std::unordered_map<int, uintptr_t> borrowed_addresses_;
};

}  // namespace opscope::tflite
