#include "tflite/xnnpack_layout.h"

#include <algorithm>
#include <stdexcept>

#include "memory/search.h"

namespace opscope::tflite {
namespace {

constexpr size_t kMaxSteps = 5, kMaxValues = 16;
constexpr size_t kMaxRecords = 1 << 20, kMaxTensors = 1 << 22;

// How many bytes of each object to search: about twice as many as any known build needs.
constexpr size_t kKernelSpan = 384, kRuntimeHead = 32, kRuntimeSpan = 256, kRecordSpan = 1024;

std::optional<int64_t> timestamp(const Peek& peek, Address at, const ObservedCall& call) {
  const auto time = peek.value<timespec>(at);
  if (!time || time->tv_sec < 0 || time->tv_sec > call.to_ns / 1'000'000'000 || time->tv_nsec < 0 ||
      time->tv_nsec >= 1'000'000'000) {
    return std::nullopt;
  }
  const int64_t ns = ns_of(*time);
  return call.from_ns <= ns && ns <= call.to_ns ? std::optional(ns) : std::nullopt;
}

Address ends_of(const Peek& peek, const XnnpackLayout& layout, Address record) {
  return layout.ends_indirect ? peek.word(record + layout.ends) : record + layout.ends;
}

// Adds to `candidates` every layout of the records whose timestamps reproduce the reports.
void try_records(const Peek& peek, XnnpackLayout trial, const ObservedCall& call,
                 std::vector<XnnpackLayout>& candidates) {
  const Address records = peek.word(peek.word(call.kernel + trial.runtime) + trial.records);
  for (trial.ends_indirect = 0; trial.ends_indirect < 2; ++trial.ends_indirect) {
    for (trial.ends = 0; trial.ends < kRecordSpan; trial.ends += kWord) {
      if (!timestamp(peek, ends_of(peek, trial, records), call)) continue;
      for (trial.record_size = trial.ends + kWord; trial.record_size <= kRecordSpan;
           trial.record_size += kWord) {
        if (timestamp(peek, ends_of(peek, trial, records + trial.record_size), call) &&
            find_operators(peek, trial, call)) {
          candidates.push_back(trial);
        }
      }
    }
  }
}

XnnpackLayout learn_timestamps(const Peek& peek, const ObservedCall& call) {
  std::vector<XnnpackLayout> candidates;
  XnnpackLayout trial{};
  for (trial.runtime = 0; trial.runtime < kKernelSpan / 4; trial.runtime += kWord) {
    const Address runtime = peek.word(call.kernel + trial.runtime);
    for (trial.records = 0; trial.records < kRuntimeHead; trial.records += kWord) {
      if (peek.word(runtime + trial.records + kWord) != call.reports.size()) continue;
      for (trial.start = 0; trial.start < kRuntimeSpan; trial.start += kWord) {
        if (timestamp(peek, runtime + trial.start, call))
          try_records(peek, trial, call, candidates);
      }
    }
  }
  XnnpackLayout layout = the_only(candidates, "XNNPACK's timestamps");
  const Address runtime = peek.word(call.kernel + layout.runtime);
  layout.profiling = the_only(
      offsets_where(layout.start, kWord,
                    [&](size_t at) { return at > layout.records && peek.word(runtime + at) == 1; }),
      "XNNPACK's profiling switch");
  return layout;
}

std::vector<uint32_t> value_ids(const Peek& peek, const XnnpackLayout& layout, Address list) {
  const uint32_t count =
      layout.counted ? peek.value<uint32_t>(list - sizeof(uint32_t)).value_or(0) : 1;
  if (count > kMaxValues) return {};
  std::vector<uint32_t> ids(count);
  ids.resize(peek.bytes(list, ids.data(), count * sizeof(uint32_t)) / sizeof(uint32_t));
  return ids;
}

// Adds to `candidates` every layout of the value ids in which each canary operator has the inputs
// and outputs of its node.
void try_values(const Peek& peek, XnnpackLayout trial, const ObservedCall& call,
                const std::vector<const Node*>& nodes, std::vector<XnnpackLayout>& candidates) {
  const auto operators = find_operators(peek, trial, call).value();
  for (trial.tensor_map = 0; trial.tensor_map < kKernelSpan; trial.tensor_map += kWord) {
    std::unordered_map<int, uint32_t> ids;
    if (trial.tensor_map) ids = read_tensor_map(peek, call.kernel + trial.tensor_map);
    if (trial.tensor_map && ids.empty()) continue;
    const auto same = [&](uint32_t value, int tensor) {
      return trial.tensor_map ? ids.count(tensor) && ids[tensor] == value
                              : uint32_t(tensor) == value;
    };
    const auto lists = [&](const IntArray* Node::* side) {
      return offsets_where(trial.record_size, sizeof(uint32_t), [&](size_t at) {
        for (size_t i = 0; i < nodes.size(); ++i) {
          const IntArray& tensors = *(nodes[i]->*side);
          const auto values = value_ids(peek, trial, operators[i].record + at);
          if (!std::equal(values.begin(), values.end(), tensors.begin(),
                          trial.counted ? tensors.end() : tensors.begin() + 1, same)) {
            return false;
          }
        }
        return true;
      });
    };
    for (const size_t outputs : lists(&Node::outputs)) {
      for (const size_t inputs : lists(&Node::inputs)) {
        trial.inputs = inputs;
        trial.outputs = outputs;
        candidates.push_back(trial);
      }
    }
  }
}

}  // namespace

std::optional<std::vector<InnerOperator>> find_operators(const Peek& peek,
                                                         const XnnpackLayout& layout,
                                                         const ObservedCall& call) {
  const Address runtime = peek.word(call.kernel + layout.runtime);
  const Address records = peek.word(runtime + layout.records);
  const size_t count = peek.word(runtime + layout.records + kWord);
  std::optional<int64_t> previous = timestamp(peek, runtime + layout.start, call);
  if (!previous || count > kMaxRecords) return std::nullopt;

  std::vector<InnerOperator> operators;
  for (size_t i = 0; i < count; ++i) {
    const Address record = records + i * layout.record_size, ends = ends_of(peek, layout, record);
    size_t steps = 0;
    uint64_t microseconds = 0;
    for (; steps < kMaxSteps; ++steps) {
      const auto end = timestamp(peek, ends + steps * sizeof(timespec), call);
      if (!end || end < previous) break;
      microseconds += (*end - *previous) / 1000;
      previous = end;
    }
    if (steps == 0) continue;  // This operator did not run, because it was fused into another.
    if (operators.size() == call.reports.size() ||
        call.reports[operators.size()].microseconds != microseconds) {
      return std::nullopt;
    }
    operators.push_back({record, steps - 1});
  }
  return operators.size() == call.reports.size() ? std::optional(operators) : std::nullopt;
}

DataFlow read_data_flow(const Peek& peek, const XnnpackLayout& layout, Address record) {
  return {value_ids(peek, layout, record + layout.inputs),
          value_ids(peek, layout, record + layout.outputs)};
}

std::unordered_map<int, uint32_t> read_tensor_map(const Peek& peek, Address first_entry) {
  // In libstdc++, an unordered_map is a linked list. The map's size is stored after the list's
  // head.
  struct Entry {
    Address next;
    int tensor;
    uint32_t value;
  };
  const size_t size = peek.word(first_entry + kWord);
  if (size > kMaxTensors) return {};
  std::unordered_map<int, uint32_t> ids;
  for (Address at = peek.word(first_entry); at;) {
    const auto entry = peek.value<Entry>(at);
    if (!entry || ids.size() == size || !ids.emplace(entry->tensor, entry->value).second) return {};
    at = entry->next;
  }
  return ids.size() == size ? ids : decltype(ids){};
}

XnnpackLayout learn_xnnpack_layout(const ObservedCall& call, const Graph& graph,
                                   const Node& partition) {
  std::vector<const Node*> nodes;
  for (const int index : graph.replaced_by(partition)) nodes.push_back(graph.entry(index).node);
  if (nodes.size() != call.reports.size()) {
    throw std::runtime_error("XNNPACK did not report each of the canary's operators");
  }
  const Peek peek;
  XnnpackLayout layout = learn_timestamps(peek, call);
  std::vector<XnnpackLayout> candidates;
  for (const size_t counted : {1, 0}) {
    layout.counted = counted;
    if (candidates.empty()) try_values(peek, layout, call, nodes, candidates);
  }
  return the_only(candidates, "XNNPACK's value ids");
}

}  // namespace opscope::tflite
