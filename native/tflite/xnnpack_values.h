// Reads XNNPACK's own record of a partition's tensors, which it calls values. After a resize, only
// that record has the shapes of the tensors inside the partition.
#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "tflite/xnnpack_layout.h"

namespace opscope::tflite {

// Maps a tensor's index to the id of its value.
using ValueIds = std::unordered_map<int, uint32_t>;

struct Value {
  std::vector<int64_t> shape;
  Address data;
};

// A copy of a partition's values, as they were after its latest call. It holds no tensor's content.
class Values {
 public:
  // Returns nullopt if `layout` has no values, or they cannot be read. Throws std::system_error.
  static std::optional<Values> read(const XnnpackLayout& layout, Address kernel,
                                    const ValueIds& ids);

  std::optional<Value> of(int tensor) const;
  // Whether each of the partition's outputs is where the runtime says it is, and is as large.
  bool agree_with(const Tensors& tensors, const Node& partition) const;
  // The size of the memory in which XNNPACK keeps the inner tensors and its operators' scratch.
  uint64_t workspace_bytes() const { return workspace_bytes_; }

 private:
  Values(const XnnpackLayout& layout, const ValueIds& ids) : layout_(layout), ids_(ids) {}

  const XnnpackLayout& layout_;
  const ValueIds& ids_;
  std::vector<Address> words_;
  uint64_t workspace_bytes_ = 0;
};

template <class Sizes>
uint64_t element_count(const Sizes& shape) {
  uint64_t count = 1;
  for (const auto size : shape) count *= size;
  return count;
}

// Adds the offsets of the values to `layout`, from a call of the canary's partition. Leaves
// `layout` as it is unless exactly one candidate fits. That costs only the description of inner
// tensors.
void learn_xnnpack_values(XnnpackLayout& layout, Address kernel, const Graph& graph,
                          const Node& partition);

}  // namespace opscope::tflite
