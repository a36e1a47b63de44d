#include "tflite/graph.h"

#include <algorithm>
#include <iterator>
#include <stdexcept>

#include "memory/peek.h"
#include "tflite/attributes.h"
#include "tflite/type_names.h"

namespace opscope::tflite {

Graph::Graph(Context* context, size_t number)
    : context_(context),
      number_(number),
      get_plan_(context->get_execution_plan),
      get_node_(context->get_node_and_registration),
      tensors_(context) {}

std::vector<Graph::Entry> Graph::plan() const {
  const IntArray* indices = nullptr;
  if (get_plan_(context_, &indices) != kOk) throw std::runtime_error("a subgraph has no plan");
  std::vector<Entry> entries;
  for (const int index : *indices) entries.push_back(entry(index));
  return entries;
}

Graph::Entry Graph::entry(int index) const {
  Entry found{index, nullptr, nullptr};
  if (get_node_(context_, index, &found.node, &found.registration) != kOk) {
    throw std::runtime_error("a subgraph lacks one of its nodes");
  }
  return found;
}

// The runtime logs an error if it is asked for a node past the last. But the last node is the new
// partition, whose registration is still blank.
std::vector<Graph::Entry> Graph::nodes_before_partition() const {
  std::vector<Entry> entries;
  for (int index = 0;; ++index) {
    const Entry found = entry(index);
    const Registration& kernel = *found.registration;
    if (!kernel.invoke && !kernel.builtin_code && !kernel.version) return entries;
    entries.push_back(found);
  }
}

std::vector<int> Graph::replaced_by(const Node& partition) const {
  std::vector<int> nodes;
  for (const int index : replaced_nodes(partition)) {
    if (!tensors_.unpacks_weights(*entry(index).node)) nodes.push_back(index);
  }
  return nodes;
}

void Graph::note_nodes(const std::vector<Entry>& nodes, std::unordered_set<std::string>& taken) {
  for (const Entry& planned : nodes) {
    if (planned.node->delegate || names_.count(planned.index)) continue;
    const std::string type = type_of(planned.index);
    tensors_.note_node(*planned.node, type == "DEQUANTIZE" || type == "DENSIFY");
    const std::string plain = default_name(planned.index);
    std::string name = plain;
    for (int copy = 2; !taken.insert(name).second; ++copy)
      name = plain + '#' + std::to_string(copy);
    names_[planned.index] = std::move(name);
  }
}

std::string Graph::name_of(int index) const {
  const auto named = names_.find(index);
  return named != names_.end() && !entry(index).node->delegate ? named->second
                                                               : default_name(index);
}

std::string Graph::default_name(int index) const {
  const Node& node = *entry(index).node;
  const std::string numbered = type_of(index) + '_' + std::to_string(index);
  // A partition is not named after its first output, because an operator inside it has that name.
  if (node.delegate) return number_ ? numbered + '@' + std::to_string(number_) : numbered;
  const int output = node.outputs->size ? *node.outputs->begin() : kOmittedTensor;
  const char* name = output == kOmittedTensor ? nullptr : context_->tensors[output].name;
  return name && *name ? name : numbered;
}

std::string Graph::type_of(int index) const {
  const Registration& registration = *entry(index).registration;
  const int32_t code = registration.builtin_code;
  if ((code == kCustomCode || code == kDelegateCode) && registration.custom_name) {
    return registration.custom_name;
  }
  return size_t(code) < std::size(kOperatorTypes) ? kOperatorTypes[code]
                                                  : "BUILTIN_" + std::to_string(code);
}

OperatorDescription Graph::describe(int index) const {
  OperatorDescription description;
  description.name = name_of(index);
  description.op_type = type_of(index);
  description.index = index;
  description.graph = number_;
  if (const Node& node = *entry(index).node; node.delegate) {
    description.placement = description.op_type == kXnnpackKernel ? "XNNPACK" : description.op_type;
    for (const int source : replaced_by(node)) description.sources.push_back(name_of(source));
  } else {
    description.placement = "CPU";
    description.sources = {description.name};
  }
  return description;
}

std::vector<Attribute> Graph::attributes_of(int index) const {
  const Entry found = entry(index);
  // A custom operator or a delegate may have any name, and its `builtin_data` is something else.
  const int32_t code = found.registration->builtin_code;
  if (code == kCustomCode || code == kDelegateCode) return {};
  return tflite::attributes_of(*found.node, type_of(index));
}

uint64_t Graph::arena_span() const {
  Address first = ~Address(0), end = 0;
  for (const Entry& planned : plan()) {
    const Node& node = *planned.node;
    for (const IntArray* indices : {node.inputs, node.outputs, node.temporaries}) {
      if (!indices) continue;
      for (const int index : *indices) {
        if (index == kOmittedTensor) continue;
        const Tensor& tensor = tensors_[index];
        if (tensor.allocation_type != kArenaAllocation || !tensor.data || !tensor.bytes) continue;
        first = std::min(first, address_of(tensor.data));
        end = std::max(end, address_of(tensor.data) + tensor.bytes);
      }
    }
  }
  return end ? end - first : 0;
}

}  // namespace opscope::tflite
