// Describes the tensors of the operators inside an XNNPACK partition, after one of its calls.
//
// An operator does the work of a group of nodes. It has the inputs of the group's main node, in
// that node's positions, and the outputs of the group's last node. A tensor between two fused nodes
// is never written. Its reader really reads the input of the node that would have written it.
#pragma once

#include <unordered_map>
#include <vector>

#include "tflite/attribution.h"
#include "tflite/xnnpack_values.h"

namespace opscope::tflite {

class InnerTensors {
 public:
  // `values` is null if XNNPACK's values cannot be read.
  InnerTensors(const Graph& graph, const Node& partition, const Attribution& groups,
               const Values* values);

  // These take one of the groups. A size that is not certain is -1, and its tensor has no bytes.
  Operands inputs_of(const std::vector<int>& group) const;
  Operands outputs_of(const std::vector<int>& group) const;
  // Like `inputs_of`, followed by whatever else the group's other nodes read.
  Operands all_read_by(const std::vector<int>& group) const;

  // Whether the size of every tensor that is written is known.
  bool are_current() const { return values_ || are_resized_by_runtime_; }

 private:
  const Node& node(int index) const { return *graph_.entry(index).node; }
  Operands inputs_of(const Node& reader) const;
  void update(Operand& operand) const;
  void keep_certain_sizes(Operand& operand) const;

  const Graph& graph_;
  const Node& partition_;
  const Values* const values_;
  const bool are_resized_by_runtime_, has_undeclared_shape_;
  std::unordered_map<int, int> fused_writers_;  // The node of each tensor that is never written.
};

}  // namespace opscope::tflite
