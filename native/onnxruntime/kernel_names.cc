#include "onnxruntime/kernel_names.h"

namespace opscope::onnxruntime {
namespace {

constexpr int kMaxRewrites = 4;  // Of one name.
constexpr int kMaxFused = 8;  // Nodes between a Conv and the value that its kernel is named after.
constexpr size_t kSumInput = 3;  // A blocked Conv adds this input to its result.

std::string_view without_one_rewrite(std::string_view name) {
  constexpr std::string_view kFused = "fused ";
  if (without_token(name) != name) return without_token(name);
  if (name.substr(0, kFused.size()) == kFused) return name.substr(kFused.size());
  if (ends_with(name, "/")) name.remove_suffix(1);
  const bool names_a_pass = ends_with(name, "Fusion") || ends_with(name, "Transformer");
  return names_a_pass ? name.substr(0, name.rfind('/')) : name;
}

// The node that writes the only input of `node` that is not constant.
int node_before(const ModelIndex& model, int node) {
  int found = kNoNode;
  for (const std::string& input : model[node].inputs) {
    const int producer = model.producer(input);
    if (producer == kNoNode || model.is_foldable(producer)) continue;
    if (found != kNoNode) return kNoNode;
    found = producer;
  }
  return found;
}

// The only node that reads the data of `node`.
int node_after(const ModelIndex& model, int node) {
  int found = kNoNode;
  if (model[node].outputs.empty()) return found;
  for (const int reader : model.readers(model[node].outputs[0])) {
    if (model.is_foldable(reader)) continue;
    if (found != kNoNode) return kNoNode;
    found = reader;
  }
  return found;
}

bool is_a(const ModelIndex& model, int node, std::string_view type) {
  return node != kNoNode && model[node].op_type == type;
}

int anchor_of_blocked(const ModelIndex& model, std::string_view type, int named) {
  if (type == "Upsample" && is_a(model, named, "Resize")) return named;
  for (int step = 0; type == "Conv" && step < kMaxFused && named != kNoNode; ++step) {
    if (is_a(model, named, "Conv") || is_a(model, named, "FusedConv")) return named;
    named = node_before(model, named);
  }
  return is_a(model, named, type) ? named : kNoNode;
}

}  // namespace

int node_in_name(const ModelIndex& model, const OperatorDescription& kernel) {
  std::string_view name = kernel.name;
  for (int step = 0; step <= kMaxRewrites; ++step) {
    if (const int node = model.named(name); node != kNoNode) return node;
    const std::string_view shorter = without_one_rewrite(name);
    // `Transpose_token_3` is a new node, and is not made from a node named `Transpose`.
    if (shorter == name || shorter == kernel.op_type) break;
    name = shorter;
  }
  return kNoNode;
}

BlockedKernel blocked_kernel(const ModelIndex& model, const GraphNode& kernel) {
  constexpr std::string_view kBlocked = "_nchwc";
  std::string_view value = without_token(kernel.description.name);
  if (!ends_with(value, kBlocked)) return {};
  value.remove_suffix(kBlocked.size());

  BlockedKernel found;
  // These two run as a depthwise Conv.
  for (const auto& [mark, type] : {std::pair("_bn", "BatchNormalization"), {"_mul", "Mul"}}) {
    if (!ends_with(value, mark)) continue;
    const int node = model.producer(value.substr(0, value.rfind('_')));
    if (is_a(model, node, type)) found = {node, node};
  }
  if (const int named = model.producer(value); named != kNoNode) {
    if (found.anchor != kNoNode) return {};  // The name can be read in two ways.
    found = {anchor_of_blocked(model, kernel.description.op_type, named), named};
  }
  if (found.anchor == kNoNode) return {};

  // The runtime fuses a sum and an activation after it has named the kernel.
  if (kernel.inputs.size() > kSumInput) {
    const int sum = node_after(model, found.end);
    if (!is_a(model, sum, "Add") && !is_a(model, sum, "Sum")) return {found.anchor, kNoNode};
    found.end = sum;
  }
  if (!kernel.activation.empty() && !is_a(model, found.end, kernel.activation)) {
    const int activation = node_after(model, found.end);
    found.end = is_a(model, activation, kernel.activation) ? activation : kNoNode;
  }
  return found;
}

}  // namespace opscope::onnxruntime
