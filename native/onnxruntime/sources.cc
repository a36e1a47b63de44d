#include "onnxruntime/sources.h"

#include <algorithm>
#include <stdexcept>
#include <tuple>
#include <unordered_set>

#include "onnxruntime/kernel_names.h"

namespace opscope::onnxruntime {
namespace {

constexpr int kNobody = -1, kSeveral = -2;  // In place of a kernel's position.
constexpr int kMaxInserted = 8;             // Inserted kernels in a row.
constexpr size_t kStepsPerNode = 256;       // On average. It bounds the search in any graph.

bool has(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

bool is_product(std::string_view type) {
  return has(type, "Conv") || has(type, "MatMul") || has(type, "Gemm");
}

// The types that the runtime inserts around a kernel, to change a value's layout, type or device.
bool only_moves_data(std::string_view type) {
  for (const char* each : {"ReorderInput", "ReorderOutput", "Transpose", "Reshape", "Squeeze",
                           "Unsqueeze", "Cast", "MemcpyToHost", "MemcpyFromHost"}) {
    if (type == each) return true;
  }
  return false;
}

// The types that keep their name when the runtime fuses other nodes into them.
bool absorbs_nodes(std::string_view type) {
  return type == "Conv" || type == "Gemm" || ends_with(type, "Pool");
}

class Finder {
 public:
  Finder(const ModelGraph& graph, const std::vector<GraphNode>& kernels)
      : model_(graph),
        kernels_(kernels),
        found_(kernels.size()),
        owners_(model_.size(), kNobody),
        steps_left_(kStepsPerNode * (model_.size() + kernels.size())) {}

  std::vector<Sources> find() {
    for (int at = 0; at < count(); ++at) {
      for (const std::string& output : kernels_[at].outputs) writers_.emplace(output, at);
    }
    claim([&](int at) { return same_node(at); });
    claim([&](int at) { return renamed_node(at); });
    for (int at = 0; at < count(); ++at) learn_from_inserted(at);
    for (int at = 0; at < count(); ++at) learn_from_anchor(at);
    claim([&](int at) { return ends(at); });
    claim([&](int at) { return nodes_between(at); });
    std::vector<Sources> sources;
    for (int at = 0; at < count(); ++at) sources.push_back(sources_of(at));
    return sources;
  }

 private:
  struct Found {
    int anchor = kNoNode;
    bool is_blocked = false;
    std::vector<int> nodes;
  };
  using Nodes = std::vector<int>;

  int count() const { return int(kernels_.size()); }
  const std::string& type_of(int at) const { return kernels_[at].description.op_type; }

  // Gives each kernel the free nodes that it asks for, unless another kernel asks for them too.
  template <class Ask>
  void claim(Ask ask) {
    std::vector<std::pair<int, int>> claims;
    for (int at = 0; at < count(); ++at) {
      for (const int node : ask(at)) {
        if (node != kNoNode && owners_[node] == kNobody) claims.emplace_back(node, at);
      }
    }
    std::sort(claims.begin(), claims.end());
    claims.erase(std::unique(claims.begin(), claims.end()), claims.end());
    for (const auto& [node, at] : claims) owners_[node] = owners_[node] == kNobody ? at : kSeveral;
    for (const auto& [node, at] : claims) {
      if (owners_[node] == at) found_[at].nodes.push_back(node);
    }
    for (int at = 0; at < count(); ++at) {
      int& anchor = found_[at].anchor;
      if (anchor != kNoNode && owners_[anchor] != at) anchor = kNoNode;
    }
  }

  Nodes same_node(int at) {
    const int node = model_.named(kernels_[at].description.name);
    if (node == kNoNode || model_[node].op_type != type_of(at)) return {};
    return {found_[at].anchor = node};
  }

  Nodes renamed_node(int at) {
    Found& found = found_[at];
    if (found.anchor != kNoNode) return {};
    if (const BlockedKernel blocked = blocked_kernel(model_, kernels_[at]);
        blocked.anchor != kNoNode) {
      if (blocked.end != kNoNode && !kernels_[at].outputs.empty() &&
          !model_[blocked.end].outputs.empty()) {
        learn(kernels_[at].outputs[0], model_[blocked.end].outputs[0]);
      }
      found.is_blocked = true;
      return {found.anchor = blocked.anchor};
    }
    const int node = node_in_name(model_, kernels_[at].description);
    if (node == kNoNode) return {};
    const std::string& type = model_[node].op_type;
    const bool agrees = is_product(type_of(at)) ? is_product(type) : ends_with(type_of(at), type);
    return agrees ? Nodes{found.anchor = node} : Nodes{};
  }

  // Whether the runtime has added the kernel. Its output then means the same as its input.
  bool is_inserted(int at) const {
    const GraphNode& kernel = kernels_[at];
    if (found_[at].anchor != kNoNode || !only_moves_data(type_of(at))) return false;
    if (kernel.inputs.empty() || kernel.outputs.empty()) return false;
    const int node = model_.producer(kernel.outputs[0]);
    return node == kNoNode || model_[node].op_type != type_of(at);
  }

  // Follows a value that the runtime has made up back through inserted kernels.
  std::string_view before_inserted(std::string_view value) const {
    for (int step = 0; step < kMaxInserted && !model_.has_value(value); ++step) {
      const auto writer = writers_.find(value);
      if (writer == writers_.end() || !is_inserted(writer->second)) break;
      value = kernels_[writer->second].inputs[0];
    }
    return value;
  }

  // The model's value that a kernel's value stands for, or nothing.
  std::string_view meaning(std::string_view value) const {
    value = before_inserted(value);
    if (model_.has_value(value)) return model_.origin(value);
    const auto known = meanings_.find(value);
    return known == meanings_.end() ? std::string_view() : known->second;
  }

  // Notes that a made-up value means the model's `value`. Evidence that disagrees cancels out.
  void learn(std::string_view made_up, std::string_view value) {
    made_up = before_inserted(made_up);
    if (value.empty() || made_up.empty() || model_.has_value(made_up)) return;
    value = model_.origin(value);
    const auto known = meanings_.emplace(made_up, value).first;
    if (known->second != value) known->second = {};
  }

  void learn_from_inserted(int at) {
    const GraphNode& kernel = kernels_[at];
    if (is_inserted(at) && model_.has_value(kernel.outputs[0])) {
      learn(kernel.inputs[0], kernel.outputs[0]);
    }
  }

  // An anchor tells what the kernel before it ends with, if that kernel has no anchor of its own.
  void learn_from_anchor(int at) {
    if (found_[at].anchor == kNoNode) return;
    const ModelNode& anchor = model_[found_[at].anchor];
    const std::vector<std::string>& inputs = kernels_[at].inputs;
    const bool is_as_it_was = anchor.op_type == type_of(at) && !absorbs_nodes(type_of(at));
    if (!is_as_it_was && !found_[at].is_blocked) return;
    const size_t kept = std::min(inputs.size(), anchor.inputs.size());
    for (size_t i = 0; i < (is_as_it_was ? kept : std::min<size_t>(kept, 1)); ++i) {
      const auto writer = writers_.find(before_inserted(inputs[i]));
      if (writer == writers_.end() || found_[writer->second].anchor != kNoNode) continue;
      const int node = model_.producer(anchor.inputs[i]);
      // A Pad may be fused into this kernel, and not into the one before it.
      if (node != kNoNode && model_[node].op_type != "Pad") learn(inputs[i], anchor.inputs[i]);
    }
  }

  bool is_one_node(int at) const {
    const Found& found = found_[at];
    const int node = found.anchor;
    return node != kNoNode && model_[node].op_type == type_of(at) && !absorbs_nodes(type_of(at));
  }

  Nodes ends(int at) {
    if (is_inserted(at) || is_one_node(at)) return {};
    Nodes nodes;
    for (const std::string& output : kernels_[at].outputs) {
      nodes.push_back(model_.writer(meaning(output)));
    }
    return reached_from_inputs(at, nodes, true);
  }

  Nodes nodes_between(int at) {
    if (is_one_node(at)) return {};
    return reached_from_inputs(at, found_[at].nodes, false);
  }

  void spend(size_t steps) {
    if (steps > steps_left_) throw std::runtime_error("the search for sources takes too long");
    steps_left_ -= steps;
  }

  // Returns the nodes on the ways from the kernel's inputs to `last`, or only those of `last`.
  Nodes reached_from_inputs(int at, const Nodes& last, bool only_last) {
    std::unordered_set<std::string_view> inputs;
    for (const std::string& input : kernels_[at].inputs) inputs.insert(meaning(input));
    inputs.erase(std::string_view());

    std::unordered_set<int> candidates;
    Nodes queue;
    const auto consider = [&](int node) {
      const bool is_free = node != kNoNode && (owners_[node] == kNobody || owners_[node] == at);
      if (is_free && candidates.insert(node).second) queue.push_back(node);
    };
    for (const int node : last) consider(node);
    for (size_t i = 0; i < queue.size(); ++i) {
      spend(1 + model_[queue[i]].inputs.size());
      for (const std::string& input : model_[queue[i]].inputs) {
        const std::string_view value = model_.origin(input);
        const int node = model_.writer(value);
        if (node != kNoNode && !inputs.count(value) && !model_.is_foldable(node)) consider(node);
      }
    }

    Nodes reached;
    const auto reach = [&](int node) {
      if (candidates.erase(node)) reached.push_back(node);
    };
    reach(found_[at].anchor);
    for (const int node : queue) {
      for (const std::string& input : model_[node].inputs) {
        if (inputs.count(model_.origin(input))) reach(node);
      }
    }
    for (size_t i = 0; i < reached.size(); ++i) {
      for (const std::string& output : model_[reached[i]].outputs) {
        const Nodes& readers = model_.readers(output);
        spend(1 + readers.size());
        for (const int reader : readers) reach(reader);
      }
    }
    if (!only_last) return reached;
    Nodes kept;
    for (const int node : last) {
      if (std::count(reached.begin(), reached.end(), node)) kept.push_back(node);
    }
    return kept;
  }

  Sources sources_of(int at) {
    Found& found = found_[at];
    Nodes& nodes = found.nodes;
    if (nodes.empty()) return {};
    std::sort(nodes.begin(), nodes.end());
    const int named = nodes.size() > 1 ? node_in_name(model_, kernels_[at].description) : kNoNode;
    const auto rank = [&](int node) {
      const std::string& type = model_[node].op_type;
      const bool is_large = is_product(type);
      return std::tuple(node == found.anchor, is_large, ends_with(type_of(at), type), node == named,
                        is_large ? -node : node);
    };
    const auto main = std::max_element(nodes.begin(), nodes.end(),
                                       [&](int one, int other) { return rank(one) < rank(other); });
    std::rotate(nodes.begin(), main, main + 1);

    // A product that is made from no product shows that this is another model's file.
    const bool lacks_product = is_product(type_of(at)) && !is_product(model_[nodes[0]].op_type);
    if (lacks_product && found.anchor == kNoNode) return {};

    Sources sources;
    for (const int node : nodes) sources.nodes.push_back(&model_[node]);
    const ModelNode& first = *sources.nodes[0];
    if (found.is_blocked && ends_with(first.op_type, "Conv") && first.inputs.size() > 1) {
      if (const auto* dims = model_.dims_of(first.inputs[1])) sources.weight_dims = *dims;
    }
    return sources;
  }

  const ModelIndex model_;
  const std::vector<GraphNode>& kernels_;
  std::vector<Found> found_;
  std::vector<int> owners_;                                          // Each node's kernel.
  std::unordered_map<std::string_view, int> writers_;                // Each value's kernel.
  std::unordered_map<std::string_view, std::string_view> meanings_;  // Of made-up values.
  size_t steps_left_;
};

}  // namespace

std::vector<Sources> find_sources(const ModelGraph& graph, const std::vector<GraphNode>& kernels) {
  try {
    if (!graph.nodes.empty()) return Finder(graph, kernels).find();
  } catch (const std::exception&) {
    // The kernels are recorded without sources.
  }
  return std::vector<Sources>(kernels.size());
}

}  // namespace opscope::onnxruntime
