// Maps XNNPACK's operators back to the model's nodes. The two differ, because XNNPACK fuses some
// nodes and adds operators of its own.
#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "tflite/graph.h"
#include "tflite/xnnpack_layout.h"

namespace opscope::tflite {

// For each XNNPACK operator, the nodes whose work it does, with the main node first. The list is
// empty if the nodes are unknown. If XNNPACK made several operators from one node, those operators
// all have the same list.
using Attribution = std::vector<std::vector<int>>;

// The exact method: it traces the values that operators write back to the model's tensors.
// `value_of` maps a tensor's index to its XNNPACK value id. It is null if the two numbers are
// equal.
Attribution attribute_by_values(const Graph& graph, const std::vector<int>& nodes,
                                const std::vector<DataFlow>& operators,
                                const std::unordered_map<int, uint32_t>* value_of);

// Clears the nodes of a convolution or a matrix multiplication whose main node is only a light one,
// such as a reshape or an activation. Such a result must be wrong.
void drop_contradictions(const Graph& graph, const std::vector<Report>& reports,
                         Attribution& attribution);

// The fallback, which needs only XNNPACK's public reports. It pairs the reports with the nodes by
// their order and their kind. A report gets a node only if no other pairing is as good.
Attribution attribute_by_order(const Graph& graph, const std::vector<int>& nodes,
                               const std::vector<Report>& reports);

}  // namespace opscope::tflite
