// The private offsets that lead from an ONNX Runtime session to its kernels. They differ between
// builds, so they are never assumed. They are learnt from canaries, which are sessions of a small
// model with known content (scripts/make_canaries.py).
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "memory/peek.h"
#include "onnxruntime/c_api.h"
#include "onnxruntime/model_graph.h"
#include "recorder/operator_table.h"

namespace opscope::onnxruntime {

constexpr const char* kSessionType = "N11onnxruntime16InferenceSessionE";
constexpr const char* kKernelType = "N11onnxruntime8OpKernelE";

// In libstdc++, an unordered_map is a linked list. Each entry holds a `next` pointer, a key and a
// value. The subgraphs are in two nested maps: node index -> attribute name -> SessionState.
constexpr size_t kEntryKey = 8, kFirstInnerEntry = 32;

// Byte offsets. Each comment names the object that the offset is in, and what is stored there.
struct Layout {
  // Only python_objects.h uses the first two.
  size_t wrapped;       // In a pybind11 object: the C++ object that it wraps.
  size_t session;       // In PyInferenceSession: the InferenceSession.
  size_t state;         // In InferenceSession: the SessionState.
  size_t back_pointer;  // In SessionState: a pointer back into the InferenceSession.
  // In InferenceSession: where `back_pointer` points. This tells a real SessionState from stale
  // heap memory.
  size_t back_target;
  size_t kernels;      // In SessionState: the vector of kernels, by node index.
  size_t subgraphs;    // In SessionState: the first entry of the map of subgraphs.
  size_t kernel_info;  // In OpKernel: the OrtKernelInfo of the public C API.
  size_t node;         // In OrtKernelInfo: the Node.
  size_t node_index;   // In Node: its index in the vector of kernels.
  size_t node_name, node_type, node_provider;  // In Node: three strings.
  size_t run_key;         // In OpKernelContext: a pointer into the run's RunOptions.
  size_t run_key_target;  // In RunOptions: where `run_key` points.
  // In OpKernelContext: three 32-bit indexes in a row, at which the node's inputs, implicit inputs
  // and outputs start among the run's values. It is 0 if it was not found. Outputs are then not
  // described.
  size_t value_starts;
  CApi c_api;  // Not an offset: this build's public functions.
  Abi abi;     // Not an offset: how this build's strings and vtables look.
};

struct Kernel {
  Address object;
  OperatorDescription description;  // Its `parent` is an index into the list of kernels.
  uint64_t call_text_bytes;         // About how much text describes its first call.
  // What only the model's file can tell of the node. The runtime is asked for its other attributes.
  std::vector<Attribute> attributes;
};

// Both functions below take the addresses of InferenceSessions. They throw
// std::runtime_error if the memory does not hold what they expect.

// Learns `abi`, and the offsets from `state` to `node_provider`. probe.h learns those of the run
// key. It uses two live canaries: stale heap memory can match one canary by chance, but not both at
// the same offset.
Layout learn_layout(Address first_canary, Address second_canary);

// Lists every kernel of a session. The kernels in the body of an If, Loop or Scan come after the
// kernel of that parent node. The names and the order are the same in every session.
// `model` is the skimmed model of the session, from which the kernels get their sources.
std::vector<Kernel> find_kernels(const Layout& layout, Address session,
                                 const ModelGraph& model = {});

}  // namespace opscope::onnxruntime
