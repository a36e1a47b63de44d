// Lists a session's kernels by the offsets of layout.h.
#include <map>
#include <stdexcept>
#include <string>
#include <unordered_set>

#include "onnxruntime/c_api.h"
#include "onnxruntime/layout.h"
#include "onnxruntime/sources.h"
#include "onnxruntime/stable_names.h"

namespace opscope::onnxruntime {
namespace {

constexpr size_t kMaxKernels = 1 << 24, kMaxSubgraphs = 1 << 20;
constexpr int kMaxSubgraphDepth = 128;
constexpr uint64_t kTextPerValue = 64;  // Besides its name: the type, and up to about 6 dimensions.
constexpr uint64_t kTextOfAttributes = 32;  // On average. Most nodes have none that matter.

void add_sources(Kernel& kernel, const Sources& sources) {
  for (const ModelNode* node : sources.nodes) kernel.description.sources.push_back(node->name);
  if (sources.weight_dims.empty()) return;
  kernel.attributes.push_back({"model_weight", {}, sources.weight_dims});
  kernel.call_text_bytes += kTextOfAttributes;
}

const ModelGraph& body_in_model(const Sources& of_parent, const std::string& attribute) {
  static const ModelGraph unknown;
  if (of_parent.nodes.empty()) return unknown;
  for (const ModelGraph& body : of_parent.nodes[0]->bodies) {
    if (body.attribute == attribute) return body;
  }
  return unknown;
}

// Follows the offsets of a layout, and checks at each step that they lead to the expected object.
class Walker {
 public:
  explicit Walker(const Layout& layout) : layout_(layout), peek_(layout.abi) {}

  std::vector<Kernel> walk(Address session, const ModelGraph& model) {
    session_ = session;
    require(peek_.is_a(session_, kSessionType), "the session");
    add_graph(peek_.word(session_ + layout_.state), model, kNoOperator, 0);
    return std::move(kernels_);
  }

 private:
  static void require(bool found, const std::string& what) {
    if (!found) throw std::runtime_error(what + " is not where it was expected");
  }

  void add_graph(Address state, const ModelGraph& model, OperatorId parent, int depth) {
    require(depth < kMaxSubgraphDepth &&
                peek_.word(state + layout_.back_pointer) == session_ + layout_.back_target,
            "the session's state");
    const Address begin = peek_.word(state + layout_.kernels);
    const size_t bytes = peek_.word(state + layout_.kernels + kWord) - begin;
    require(bytes % kWord == 0 && bytes / kWord <= kMaxKernels, "the list of kernels");
    std::vector<Address> objects(bytes / kWord);
    require(peek_.bytes(begin, objects.data(), bytes) == bytes, "the list of kernels");

    const uint64_t graph = graphs_++;
    std::vector<GraphNode> nodes;
    for (size_t index = 0; index < objects.size(); ++index) {
      // The optimiser leaves a null for each node that it removes.
      if (objects[index]) nodes.push_back(node_of(objects[index], index, parent, graph));
    }
    const std::vector<Sources> sources = find_sources(model, nodes);
    std::map<size_t, std::pair<OperatorId, const Sources*>> by_index;
    for (const size_t at : stabilise_names(nodes)) {
      const auto index = static_cast<size_t>(nodes[at].description.index);
      by_index[index] = {static_cast<OperatorId>(kernels_.size()), &sources[at]};
      uint64_t text_bytes = kTextOfAttributes;
      for (const auto* names : {&nodes[at].inputs, &nodes[at].outputs}) {
        for (const std::string& name : *names) text_bytes += name.size() + kTextPerValue;
      }
      kernels_.push_back({objects[index], std::move(nodes[at].description), text_bytes, {}});
      add_sources(kernels_.back(), sources[at]);
    }
    for (const auto& [key, body] : subgraphs_of(state)) {
      require(by_index.count(key.first), "a subgraph's node");
      const auto [id, of_parent] = by_index[key.first];
      add_graph(body, body_in_model(*of_parent, key.second), id, depth + 1);
    }
  }

  // The result is sorted, so that every process gives a model's operators the same ids.
  std::map<std::pair<size_t, std::string>, Address> subgraphs_of(Address state) const {
    std::map<std::pair<size_t, std::string>, Address> bodies;
    size_t remaining = peek_.word(state + layout_.subgraphs + kWord);
    require(remaining <= kMaxSubgraphs, "the map of subgraphs");
    Address outer = peek_.word(state + layout_.subgraphs);
    for (; outer && remaining > 0; outer = peek_.word(outer), --remaining) {
      const size_t index = peek_.word(outer + kEntryKey);
      for (Address inner = peek_.word(outer + kFirstInnerEntry); inner; inner = peek_.word(inner)) {
        const auto attribute = peek_.std_string(inner + kEntryKey);
        const Address body = peek_.word(inner + kEntryKey + layout_.abi.string_bytes());
        require(attribute && bodies.emplace(std::pair(index, *attribute), body).second,
                "a subgraph");
      }
    }
    require(!outer && remaining == 0, "the map of subgraphs");
    return bodies;
  }

  GraphNode node_of(Address object, size_t index, OperatorId parent, uint64_t graph) {
    if (kernel_vtables_.insert(peek_.word(object)).second) {
      require(peek_.is_a(object, kKernelType), "a kernel");
    }
    const Address info = peek_.word(object + layout_.kernel_info);
    const Address node = peek_.word(info + layout_.node);
    require(peek_.value<size_t>(node + layout_.node_index) == index, "a node's index");
    auto name = peek_.std_string(node + layout_.node_name);
    const auto type = peek_.std_string(node + layout_.node_type);
    const auto provider = peek_.std_string(node + layout_.node_provider);
    require(name && type && provider && !type->empty() && !provider->empty(), "a kernel's node");
    // An unnamed node gets the same name as in ONNX Runtime's own profiler.
    if (name->empty()) name = *type + "_" + std::to_string(index);
    const auto activation =
        *type == "Conv" ? layout_.c_api.text_attribute(info, "activation") : std::nullopt;
    return {{*name, *type, *provider, int64_t(index), parent, {}, graph},
            layout_.c_api.input_names(info),
            layout_.c_api.output_names(info),
            activation.value_or("")};
  }

  const Layout& layout_;
  Peek peek_;
  Address session_ = 0;
  uint64_t graphs_ = 0;
  std::unordered_set<Address> kernel_vtables_;
  std::vector<Kernel> kernels_;
};

}  // namespace

std::vector<Kernel> find_kernels(const Layout& layout, Address session, const ModelGraph& model) {
  return Walker(layout).walk(session, model);
}

}  // namespace opscope::onnxruntime
