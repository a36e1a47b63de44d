// What the name that the runtime gave to a kernel tells about the model's nodes.
#pragma once

#include "onnxruntime/model_index.h"
#include "onnxruntime/stable_names.h"

namespace opscope::onnxruntime {

// The node whose name is in the kernel's, as in `fused conv1` and `mul/QuickGeluFusion/`.
int node_in_name(const ModelIndex& model, const OperatorDescription& kernel);

// A kernel in the blocked layout NCHWc is named after a value, as in `relu_out_nchwc`.
struct BlockedKernel {
  int anchor = kNoNode;  // The Conv, pool or other node that it replaces.
  int end = kNoNode;     // The last node that is fused into it.
};
BlockedKernel blocked_kernel(const ModelIndex& model, const GraphNode& kernel);

inline bool ends_with(std::string_view text, std::string_view end) {
  return text.size() >= end.size() && text.substr(text.size() - end.size()) == end;
}

}  // namespace opscope::onnxruntime
