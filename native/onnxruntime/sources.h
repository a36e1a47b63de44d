// Finds the nodes of the model that each kernel stands for. The runtime keeps no such record, so
// this goes by the names that its optimiser leaves:
//   1. A kernel's anchor is the node that its name tells, if their types agree.
//   2. A kernel's output means a value of the model: the one of that name, or the one that the
//      kernel's name or its neighbours tell. The value's writer is an end of the kernel.
//   3. A kernel also has the nodes on the way from its inputs to its ends.
// A node that two kernels claim goes to neither, so the order of the kernels does not matter.
// A kernel that the runtime has inserted, such as a reorder, has no sources.
#pragma once

#include <cstdint>
#include <vector>

#include "onnxruntime/model_graph.h"
#include "onnxruntime/stable_names.h"

namespace opscope::onnxruntime {

struct Sources {
  std::vector<const ModelNode*> nodes;  // The main node first, and the rest in the model's order.
  // For a Conv whose channels the runtime has padded: the dimensions of the model's own weight.
  std::vector<int64_t> weight_dims;
};

// Returns an entry for each kernel of one graph. The kernels must still have the runtime's names.
// If the search fails, every entry is empty.
std::vector<Sources> find_sources(const ModelGraph& graph, const std::vector<GraphNode>& kernels);

}  // namespace opscope::onnxruntime
