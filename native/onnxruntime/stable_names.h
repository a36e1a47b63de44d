// Gives the nodes of a graph names that are the same in every session.
//
// The runtime numbers some of the nodes that it makes, and the numbers differ between sessions:
//   ReorderOutput_token_7   A name that was taken gets a counter. Which node comes first depends on
//                           addresses in memory.
//   OpenVINOExecutionProvider_OpenVINO-EP-subgraph_3_0   A compiled subgraph has a counter
//                           that runs on through the process, in its name and in its type.
// Such a node is named after a value of the model instead, as in ReorderOutput@conv2. A graph
// without numbered reorders keeps its other counters, such as BiasGelu_token_5, because they do not
// vary.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "recorder/operator_table.h"

namespace opscope::onnxruntime {

struct GraphNode {
  OperatorDescription description;
  // The names of the values that it reads and writes. They are empty if they are not known.
  std::vector<std::string> inputs, outputs;
  std::string activation = {};  // The type of the activation that is fused into a Conv.
};

// Removes the counters that the runtime adds to a name that is taken.
std::string_view without_token(std::string_view name);

// Renames the nodes of one graph that need it, and sets every node's `namesake`. Returns the
// positions of the nodes in an order that is the same in every session.
std::vector<size_t> stabilise_names(std::vector<GraphNode>& nodes);

}  // namespace opscope::onnxruntime
