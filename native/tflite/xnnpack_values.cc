#include "tflite/xnnpack_values.h"

#include <algorithm>

#include "memory/search.h"

namespace opscope::tflite {
namespace {

constexpr size_t kMaxRank = 6;  // XNN_MAX_TENSOR_DIMS
constexpr size_t kMaxValueCount = 1 << 20;
// How many bytes of each object to search: about twice as many as any known build needs.
constexpr size_t kPointersSpan = 96, kValueSpan = 384;

// The start of an xnn_workspace.
struct Workspace {
  Address data;
  uint64_t bytes;
};

Workspace workspace_at(const Peek& peek, Address pointer) {
  return peek.value<Workspace>(peek.word(pointer)).value_or(Workspace{});
}

// A shape is its rank, followed by its sizes.
bool is_shape(const Address* words, const IntArray& dims) {
  return words[0] == Address(dims.size) && std::equal(dims.begin(), dims.end(), words + 1);
}

struct KnownValue {
  uint32_t id;
  const Tensor* tensor;
  bool is_inner;
};

// Adds every layout in which the values have their tensors' shapes, and those that the partition
// shares with the runtime have their tensors' addresses.
void try_array(const Peek& peek, XnnpackLayout trial, Address runtime,
               const std::vector<KnownValue>& known, std::vector<XnnpackLayout>& candidates) {
  uint32_t last_id = 0;
  for (const KnownValue& value : known) last_id = std::max(last_id, value.id);
  const size_t count = peek.word(runtime + trial.values + kWord);
  if (count <= last_id || count > kMaxValueCount) return;
  const auto words = peek.words(peek.word(runtime + trial.values), (last_id + 2) * kValueSpan);
  for (trial.value_size = kWord; trial.value_size <= kValueSpan; trial.value_size += kWord) {
    const auto where_all = [&](auto fits) {
      return offsets_where(trial.value_size, kWord, [&](size_t at) {
        return std::all_of(known.begin(), known.end(), [&](const KnownValue& value) {
          return fits(&words[(value.id * trial.value_size + at) / kWord], value);
        });
      });
    };
    const auto shapes = where_all([](const Address* field, const KnownValue& value) {
      return is_shape(field, *value.tensor->dims);
    });
    const auto addresses = where_all([](const Address* field, const KnownValue& value) {
      return value.is_inner ? *field != 0 : *field == address_of(value.tensor->data);
    });
    for (const size_t shape : shapes) {
      for (const size_t data : addresses) {
        trial.value_shape = shape;
        trial.value_data = data;
        candidates.push_back(trial);
      }
    }
  }
}

// Returns the offsets of a workspace that holds each inner value, and not much else.
std::vector<size_t> workspaces(const Peek& peek, const XnnpackLayout& layout, Address runtime,
                               const std::vector<KnownValue>& known) {
  const Address values = peek.word(runtime + layout.values);
  return offsets_where(kPointersSpan, kWord, [&](size_t at) {
    const auto [start, bytes] = workspace_at(peek, runtime + at);
    uint64_t all_bytes = 0;
    for (const auto& [id, tensor, is_inner] : known) {
      all_bytes += tensor->bytes;
      const Address data = peek.word(values + id * layout.value_size + layout.value_data);
      if (is_inner && (data < start || data - start + tensor->bytes > bytes)) return false;
    }
    return bytes <= all_bytes;
  });
}

}  // namespace

std::optional<Values> Values::read(const XnnpackLayout& layout, Address kernel,
                                   const ValueIds& ids) {
  if (!layout.value_size) return std::nullopt;
  const Peek peek;
  const Address runtime = peek.word(kernel + layout.runtime);
  const size_t count = peek.word(runtime + layout.values + kWord);
  if (count > kMaxValueCount) return std::nullopt;
  Values values(layout, ids);
  const size_t bytes = count * layout.value_size;
  values.words_.resize(bytes / kWord);
  if (peek.bytes(peek.word(runtime + layout.values), values.words_.data(), bytes) != bytes) {
    return std::nullopt;
  }
  values.workspace_bytes_ = workspace_at(peek, runtime + layout.workspace).bytes;
  return values;
}

std::optional<Value> Values::of(int tensor) const {
  const auto id = ids_.find(tensor);
  if (id == ids_.end() || id->second >= words_.size() * kWord / layout_.value_size) {
    return std::nullopt;
  }
  const Address* const value = &words_[id->second * layout_.value_size / kWord];
  const Address* const shape = value + layout_.value_shape / kWord;
  const size_t rank = shape[0];
  if (rank > kMaxRank || layout_.value_shape + (rank + 1) * kWord > layout_.value_size) {
    return std::nullopt;
  }
  return Value{{shape + 1, shape + 1 + rank}, value[layout_.value_data / kWord]};
}

bool Values::agree_with(const Tensors& tensors, const Node& partition) const {
  for (const Operand& output : tensors.outputs_of(partition)) {
    if (output.dtype == "resource" || !output.address) continue;
    const auto value = of(output.tensor);
    if (!value || value->data != output.address ||
        element_count(value->shape) != element_count(output.shape)) {
      return false;
    }
  }
  return true;
}

void learn_xnnpack_values(XnnpackLayout& layout, Address kernel, const Graph& graph,
                          const Node& partition) {
  if (!layout.tensor_map) return;
  const Peek peek;
  std::vector<KnownValue> known;
  for (const auto& [tensor, id] : read_tensor_map(peek, kernel + layout.tensor_map)) {
    known.push_back({id, &graph.tensors()[tensor], is_inside(partition, tensor)});
  }
  const Address runtime = peek.word(kernel + layout.runtime);
  std::vector<XnnpackLayout> candidates;
  XnnpackLayout trial = layout;
  for (trial.values = 0; trial.values < kPointersSpan; trial.values += kWord) {
    try_array(peek, trial, runtime, known, candidates);
  }
  if (candidates.size() != 1) return;
  const std::vector<size_t> offsets = workspaces(peek, candidates[0], runtime, known);
  if (offsets.size() != 1) return;
  layout = candidates[0];
  layout.workspace = offsets[0];
}

}  // namespace opscope::tflite
