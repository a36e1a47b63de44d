// Looks up the nodes and values of one graph of a model. A node is its position in the graph.
#pragma once

#include <string_view>
#include <unordered_map>
#include <vector>

#include "onnxruntime/model_graph.h"

namespace opscope::onnxruntime {

constexpr int kNoNode = -1;

class ModelIndex {
 public:
  explicit ModelIndex(const ModelGraph& graph);

  const ModelNode& operator[](int node) const { return graph_.nodes[node]; }
  size_t size() const { return graph_.nodes.size(); }

  int named(std::string_view name) const;  // kNoNode also if several nodes have the name.
  bool has_value(std::string_view value) const { return values_.count(value); }
  int writer(std::string_view value) const;

  // The runtime removes Identity and Dropout nodes, and no kernel does their work. These three look
  // through such nodes.
  std::string_view origin(std::string_view value) const;
  int producer(std::string_view value) const { return writer(origin(value)); }
  const std::vector<int>& readers(std::string_view value) const;

  // Whether the node computes only from constants and shapes. The runtime may do that at loading.
  bool is_foldable(int node) const { return is_foldable_[node]; }
  // Returns null unless the value is a constant, or a constant that is converted to another type.
  const std::vector<int64_t>* dims_of(std::string_view value) const;

 private:
  struct Value {
    int writer = kNoNode;
    std::vector<int> readers;
  };

  void find_foldable_nodes();

  const ModelGraph& graph_;
  std::unordered_map<std::string_view, int> names_;
  std::unordered_map<std::string_view, Value> values_;
  std::vector<bool> is_foldable_;
};

}  // namespace opscope::onnxruntime
