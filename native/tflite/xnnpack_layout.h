// The private offsets of the timestamps that XNNPACK takes of its own operators. XNNPACK's public
// report truncates durations to microseconds and has no start times, so the hook reads the
// timestamps directly. The offsets differ between builds, so they are learnt from a canary and
// never assumed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <ctime>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "memory/peek.h"
#include "tflite/graph.h"

namespace opscope::tflite {

// Byte offsets, except for the two sizes and the two flags. "The runtime" here is the xnn_runtime.
struct XnnpackLayout {
  size_t runtime;     // In the delegate's kernel: the xnn_runtime.
  size_t tensor_map;  // In the kernel: the map from tensors to value ids. 0 if they are equal.
  size_t records;     // In the runtime: the array of operators' records, then their count.
  size_t profiling;   // In the runtime: the byte that turns timestamps on.
  size_t start;       // In the runtime: when the last call began.
  size_t record_size;
  size_t ends;             // In a record: the time at which each of its steps ended.
  size_t ends_indirect;    // A flag. If 1, the record holds a pointer to those times instead.
  size_t inputs, outputs;  // In a record: two lists of value ids.
  // A flag. If 1, each list follows its 32-bit length. If 0, only the first id of each list is
  // read.
  size_t counted;

  // The rest is for xnnpack_values.h. `value_size` is 0 if the values cannot be read.
  size_t values;     // In the runtime: the array of values, then their count.
  size_t workspace;  // In the runtime: the pointer to the workspace.
  size_t value_size;
  size_t value_shape, value_data;  // In a value.
};

// What XNNPACK publicly reports of an operator.
struct Report {
  std::string name;
  uint64_t microseconds;
};

// One finished call of a partition.
struct ObservedCall {
  Address kernel;
  int64_t from_ns, to_ns;  // CLOCK_MONOTONIC, around the call.
  std::vector<Report> reports;
};

// An XNNPACK operator that ran. Lists of these are in the same order as the reports.
struct InnerOperator {
  Address record;
  size_t last_step;
};

struct DataFlow {
  std::vector<uint32_t> inputs, outputs;  // XNNPACK's value ids.
};

inline int64_t ns_of(const timespec& time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; }

// Finds the record of each reported operator. Returns nullopt unless the timestamps reproduce every
// reported duration exactly.
std::optional<std::vector<InnerOperator>> find_operators(const Peek& peek,
                                                         const XnnpackLayout& layout,
                                                         const ObservedCall& call);

// These two return as much as they can read. If the layout is wrong, the result may be empty.
DataFlow read_data_flow(const Peek& peek, const XnnpackLayout& layout, Address record);
std::unordered_map<int, uint32_t> read_tensor_map(const Peek& peek, Address first_entry);

// Learns the layout from a call of the canary's partition, in which each node is exactly one
// XNNPACK operator. Throws std::runtime_error.
XnnpackLayout learn_xnnpack_layout(const ObservedCall& call, const Graph& graph,
                                   const Node& partition);

}  // namespace opscope::tflite
