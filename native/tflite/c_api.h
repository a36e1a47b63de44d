// Declares the parts of TFLite's C structs that the hook uses. These structs are the ABI between
// the runtime and its delegates and kernels, so new versions only append fields. The self-check
// proves these declarations on a canary.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace opscope::tflite {

using Status = int;
constexpr Status kOk = 0;

struct IntArray {
  int size;
  // The items follow the size.
  const int* begin() const { return &size + 1; }
  const int* end() const { return begin() + size; }
  bool contains(int item) const { return std::find(begin(), end(), item) != end(); }
};

struct Tensor {
  int type;
  void* data;
  const IntArray* dims;
  float scale;
  int32_t zero_point;
  int allocation_type;
  size_t bytes;
  void* unused_a;
  const char* name;
  void* unused_b[5];
  // Like `dims`, with -1 for a dynamic dimension. May be null or empty.
  const IntArray* dims_signature;
};
static_assert(sizeof(Tensor) == 112 && offsetof(Tensor, name) == 56);

constexpr int kConstantAllocation = 1, kArenaAllocation = 2, kVariableAllocation = 3;
constexpr int kOmittedTensor = -1;

struct Context;
struct Delegate;

using Prepare = Status (*)(Context*, Delegate*);

struct Delegate {
  void* data;
  Prepare prepare;
  void* buffer_functions[3];
  int64_t flags;
  void* opaque_builder;
};

constexpr int64_t kAllowsDynamicTensors = 1;

struct Node {
  const IntArray *inputs, *outputs, *unused_a, *temporaries;
  void* user_data;
  void* builtin_data;
  void* unused_b[2];
  Delegate* delegate;  // Set if the node is a partition: a group of nodes that a delegate runs.
};
static_assert(offsetof(Node, delegate) == 64);

// Returns the nodes that a partition replaced. A partition's `builtin_data` starts with a pointer
// to its delegate. For an opaque delegate, a pointer to the delegate's data follows. The next
// pointer is the list of nodes.
inline const IntArray& replaced_nodes(const Node& partition) {
  const bool is_opaque = !partition.delegate->prepare && partition.delegate->opaque_builder;
  return *static_cast<const IntArray* const*>(partition.builtin_data)[is_opaque ? 2 : 1];
}

// Whether a tensor of the nodes that a partition replaced is used only by those nodes.
inline bool is_inside(const Node& partition, int tensor) {
  return !partition.inputs->contains(tensor) && !partition.outputs->contains(tensor);
}

using Invoke = Status (*)(Context*, Node*);
using InvokeWithData = Status (*)(void* data, Context*, Node*);

// The registration of a kernel that uses the newer, opaque interface. The runtime prefers it to
// Registration::invoke.
struct ExternalRegistration {
  const char* custom_name;
  int version;
  void* unused_a[2];
  Invoke prepare, invoke;
  void* unused_b;
  int32_t builtin_code;
  int node_index;  // If not -1, this struct only refers to that node's own registration.
  // In older runtimes, the struct ends here.
  void* unused_c[4];
  InvokeWithData prepare_with_data, invoke_with_data;
};
static_assert(offsetof(ExternalRegistration, invoke_with_data) == 104);

struct Registration {
  void *init, *free;
  Invoke prepare, invoke;
  void* profiling_string;
  int32_t builtin_code;
  const char* custom_name;
  int version;
  ExternalRegistration* external;
};
static_assert(offsetof(Registration, external) == 64);

constexpr int32_t kCustomCode = 32, kDelegateCode = 51;

// Declares the virtual functions of tflite::Profiler in the same order, so that the vtables match.
class Profiler {
 public:
  static constexpr int kDelegateOperatorEvents = 4 | 8;

  virtual ~Profiler() = default;
  virtual uint32_t begin_event(const char*, int, int64_t, int64_t) { return 0; }
  virtual void end_event_with(uint32_t, int64_t, int64_t) {}
  virtual void end_event(uint32_t) {}
  virtual void add_event(const char* tag, int type, uint64_t metric, int64_t, int64_t) = 0;
  virtual void add_event_with_data(const char*, int, const void*) {}
};

// The type of an external context. An interpreter gives its subgraphs one of these.
constexpr int kCpuBackendContext = 3;

// Each subgraph has its own Context.
struct Context {
  size_t tensor_count;
  Status (*get_execution_plan)(Context*, const IntArray**);
  const Tensor* tensors;
  void* unused_a[4];
  Status (*get_node_and_registration)(Context*, int, Node**, Registration**);
  void* unused_b[2];
  void* (*get_external_context)(Context*, int type);
  void* unused_c[2];
  Profiler* profiler;
};
static_assert(offsetof(Context, profiler) == 104);

}  // namespace opscope::tflite
