#include "onnxruntime/stable_names.h"

#include <algorithm>
#include <numeric>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <unordered_set>

namespace opscope::onnxruntime {
namespace {

constexpr int kMaxSteps = 8;  // From a made-up value back to one of the model's own.

// Removes every ending that consists of `marker` and digits.
std::string_view without_counters(std::string_view name, std::string_view marker) {
  for (;;) {
    const size_t digits_at = name.find_last_not_of("0123456789") + 1;
    if (digits_at == name.size() || digits_at <= marker.size() ||
        name.substr(digits_at - marker.size(), marker.size()) != marker) {
      return name;
    }
    name = name.substr(0, digits_at - marker.size());
  }
}

// The runtime names the values that it adds "reorder" or "reshape", or gives them a counter.
bool is_made_up(std::string_view value) {
  return value.empty() || value == "reorder" || value == "reshape" || without_token(value) != value;
}

bool is_reorder(const OperatorDescription& node) { return node.op_type.rfind("Reorder", 0) == 0; }

bool is_compiled(const OperatorDescription& node) {
  const std::string start = node.placement + '_' + node.op_type + '_';
  return node.name.compare(0, start.size(), start) == 0;
}

class Namer {
 public:
  explicit Namer(const std::vector<GraphNode>& nodes) {
    for (const GraphNode& node : nodes) {
      for (const std::string& output : node.outputs) writers_.emplace(output, &node);
      const std::string& name = node.description.name;
      if (without_token(name) != name && is_reorder(node.description))
        counted_.emplace(without_token(name));
    }
  }

  // All nodes of a graph share one counter, so none of its numbers is trusted once it has numbered
  // a reorder. Which reorder got the plain name is a matter of chance too.
  bool has_token(const OperatorDescription& node) const {
    if (counted_.empty()) return false;
    return without_token(node.name) != node.name || (is_reorder(node) && counted_.count(node.name));
  }

  // The model's value that the node writes, or else the one that its input comes from.
  std::string value_of(const GraphNode& node, int steps = 0) const {
    if (!node.outputs.empty() && !is_made_up(node.outputs[0])) return node.outputs[0];
    return source_of(node, steps);
  }

  std::string source_of(const GraphNode& node, int steps = 0) const {
    if (node.inputs.empty()) return {};
    if (!is_made_up(node.inputs[0])) return node.inputs[0];
    const auto writer = writers_.find(node.inputs[0]);
    if (writer == writers_.end() || steps == kMaxSteps) return {};
    const OperatorDescription& other = writer->second->description;
    return has_token(other) ? value_of(*writer->second, steps + 1) : other.name;
  }

 private:
  std::unordered_map<std::string_view, const GraphNode*> writers_;
  std::unordered_set<std::string_view> counted_;  // The reorders' names that have a counter.
};

}  // namespace

std::string_view without_token(std::string_view name) { return without_counters(name, "_token_"); }

std::vector<size_t> stabilise_names(std::vector<GraphNode>& nodes) {
  struct Naming {
    std::string name, op_type, source;
  };
  std::vector<Naming> namings;
  {
    const Namer namer(nodes);
    for (const GraphNode& node : nodes) {
      const OperatorDescription& given = node.description;
      Naming& naming = namings.emplace_back(Naming{given.name, given.op_type, {}});
      if (!is_compiled(given) && !namer.has_token(given)) continue;
      const std::string value = namer.value_of(node);
      if (value.empty()) continue;
      if (is_compiled(given)) naming.op_type = without_counters(given.op_type, "_");
      naming.name =
          is_compiled(given) ? given.placement + '_' + naming.op_type : without_token(given.name);
      naming.name += '@' + value;
      naming.source = namer.source_of(node);
    }
  }
  std::vector<size_t> order(nodes.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](size_t one, size_t other) {
    return std::tie(namings[one].name, namings[one].source) <
           std::tie(namings[other].name, namings[other].source);
  });
  const OperatorDescription* previous = nullptr;
  for (const size_t at : order) {
    OperatorDescription& node = nodes[at].description;
    node.name = std::move(namings[at].name);
    node.op_type = std::move(namings[at].op_type);
    node.namesake = previous && previous->name == node.name ? previous->namesake + 1 : 1;
    previous = &node;
  }
  return order;
}

}  // namespace opscope::onnxruntime
