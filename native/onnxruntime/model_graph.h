// Skims an ONNX model for its nodes, as they are before the runtime optimises them. It seeks past
// the weights, so its cost does not grow with their size.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace opscope::onnxruntime {

struct ModelGraph;

struct ModelNode {
  // A node without a name is called Type_index, as its kernel is and as in the runtime's profiler.
  std::string name, op_type;
  std::vector<std::string> inputs, outputs;
  std::vector<ModelGraph> bodies;  // Of an If, Loop or Scan.
};

struct ModelGraph {
  std::string attribute;         // For a body: the attribute that holds it, such as then_branch.
  std::vector<ModelNode> nodes;  // Without Constant nodes, which the runtime does not count.
  // The dimensions of each initializer, and of each Constant node's value.
  std::unordered_map<std::string, std::vector<int64_t>> constants;
};

// Both return an empty graph for anything but a whole ONNX model: a damaged or missing file, a
// pipe, the runtime's own .ort format, or a model with over a million nodes or 256 MiB of names.
ModelGraph skim_model_file(const std::string& path) noexcept;
ModelGraph skim_model_bytes(std::string_view bytes) noexcept;

}  // namespace opscope::onnxruntime
