#include "embedded/tflite_outline.h"

#include <algorithm>
#include <set>

#include "facts/sha256.h"
#include "memory/peek.h"
#include "tflite/graph.h"

namespace opscope::embedded {
namespace {

using namespace tflite;

// The start, the middle and the end. So the cost does not grow with the weights' size.
std::string samples_of(const Peek& peek, const Tensor& weight) {
  char sample[64];
  const size_t size = std::min(sizeof sample, weight.bytes);
  std::string samples = std::to_string(weight.bytes);
  for (const size_t at : {size_t{0}, (weight.bytes - size) / 2, weight.bytes - size}) {
    samples.append(sample, peek.bytes(address_of(weight.data) + at, sample, size));
  }
  return samples;
}

}  // namespace

Outline outline_of(Context* context) {
  const Graph graph(context, 0);
  std::string text;
  std::set<int> read, written;
  const auto add = [&](const IntArray& tensors, std::set<int>& seen) {
    for (const int tensor : tensors) {
      text += ' ' + std::to_string(tensor);
      if (tensor != kOmittedTensor) seen.insert(tensor);
    }
    text += '\n';
  };
  for (const Graph::Entry& entry : graph.nodes_before_partition()) {
    if (entry.node->delegate) continue;
    text += graph.type_of(entry.index);
    add(*entry.node->inputs, read);
    add(*entry.node->outputs, written);
  }

  Outline outline;
  const Peek peek;
  std::set<int> all = read;
  all.insert(written.begin(), written.end());
  for (const int index : all) {
    const Tensor& tensor = context->tensors[index];
    text += std::string(tensor.name ? tensor.name : "") + ' ' + std::to_string(tensor.type) + '\n';
    if (tensor.allocation_type == kConstantAllocation) {
      text += samples_of(peek, tensor);
    } else if (!read.count(index)) {
      outline.outputs.push_back(index);
    } else if (!written.count(index) && tensor.allocation_type != kVariableAllocation) {
      outline.inputs.push_back(index);
    }
  }
  outline.hash = sha256(text);
  return outline;
}

}  // namespace opscope::embedded
