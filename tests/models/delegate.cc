// An external TFLite delegate that computes float NEG and ABS. delegates.py lists its options.

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <vector>

namespace {

constexpr int kOk = 0;
constexpr int kError = 1;
constexpr int kFloat32 = 1;
constexpr int kNeg = 59;
constexpr int kAbs = 101;
constexpr int64_t kAllowDynamicTensors = 1;
constexpr char kKernelName[] = "TestDelegate";

// TFLite's C structs on 64-bit targets, as far as they are used here.

struct Context;
struct Delegate;

struct IntArray {
  int size;  // the items follow
  const int* begin() const { return &size + 1; }
  const int* end() const { return begin() + size; }
};

struct Tensor {
  int type;
  float* data;
  IntArray* dims;
  char unused_quantization_and_allocation[16];
  size_t bytes;
  char unused_rest[64];
};
static_assert(sizeof(Tensor) == 112, "tensors are indexed as an array");

struct Node {
  IntArray* inputs;
  IntArray* outputs;
  void* unused[2];
  void* user_data;
};

struct Callbacks {
  void* (*init)(Context*, const char*, size_t);
  void (*free)(Context*, void*);
  int (*prepare)(Context*, Node*);
  int (*invoke)(Context*, Node*);
};

// TfLiteOperator. 2.14 calls it TfLiteRegistrationExternal, and has nothing for `data` onwards.
struct Operator {
  const char* name = kKernelName;
  int version = 1;
  Callbacks callbacks{};
  void* async_kernel = nullptr;
  int builtin_code = 0;
  int node_index = -1;  // any other value forwards each call to that node
  uint64_t in_place = 0;
  void* data = nullptr;
  void* init_with_data = nullptr;
  void* free_with_data = nullptr;
  void* prepare_with_data = nullptr;
  int (*invoke_with_data)(void*, Context*, Node*) = nullptr;
  void* async_kernel_with_data = nullptr;
};

struct Registration {
  Callbacks callbacks{};
  void* profiling_string = nullptr;
  int builtin_code = 0;
  const char* name = kKernelName;
  int version = 1;
  Operator* external = nullptr;
  void* async_kernel = nullptr;
  uint64_t in_place = 0;
};

struct Context {
  size_t tensor_count;
  int (*get_execution_plan)(Context*, IntArray**);
  Tensor* tensors;
  void* subgraph;
  int (*resize_tensor)(Context*, Tensor*, IntArray*);
  void (*report_error)(Context*, const char*, ...);
  void* add_tensors;
  int (*get_node)(Context*, int, Node**, Registration**);
  int (*replace_nodes)(Context*, Registration, const IntArray*, Delegate*);
  void* unused[4];
  void* profiler;
};
static_assert(offsetof(Context, profiler) == 104);

// What a kernel's `init` is given, after one pointer, or two if the delegate is opaque.
struct Partition {
  IntArray* nodes;
  IntArray* inputs;
  IntArray* outputs;
};

struct OpaqueBuilder {
  void* data;
  int (*prepare)(Context*, Delegate*, void*);
  void* buffer_callbacks[3];
  int64_t flags;
};

struct Delegate {
  void* data;
  int (*prepare)(Context*, Delegate*);
  void* buffer_callbacks[3];
  int64_t flags;
  OpaqueBuilder* builder;
};

// The delegate itself.

enum class Style { kClassic, kExternal, kExternalWithData };

struct TestDelegate {
  Delegate delegate{};
  OpaqueBuilder builder{};
  Operator external;
  Style style = Style::kClassic;
  bool fail_prepare = false;
};

// How one output of a partition follows from one input. The tensors between them have no memory.
struct Recipe {
  int input;
  int output;
  std::vector<int> op_codes;
};
using Kernel = std::vector<Recipe>;

std::atomic<bool> saw_profiler{false};
std::atomic<int> invocations{0}, preparations{0};

void NoteProfiler(const Context* context) {
  if (context->profiler != nullptr) saw_profiler = true;
}

// Uses malloc, because TFLite frees the shapes that it is given.
IntArray* NewIntArray(const int* items, int size) {
  auto* words = static_cast<int*>(std::malloc((size + 1) * sizeof(int)));
  words[0] = size;
  std::copy_n(items, size, words + 1);
  return reinterpret_cast<IntArray*>(words);
}

template <int kLeadingPointers>
void* InitKernel(Context* context, const char* params, size_t) {
  const auto* partition =
      reinterpret_cast<const Partition*>(params + kLeadingPointers * sizeof(void*));
  std::map<int, Recipe> by_output;
  for (int index : *partition->nodes) {
    Node* node;
    Registration* registration;
    context->get_node(context, index, &node, &registration);
    const int input = *node->inputs->begin();
    Recipe recipe = by_output.count(input) ? by_output[input] : Recipe{input, 0, {}};
    recipe.output = *node->outputs->begin();
    recipe.op_codes.push_back(registration->builtin_code);
    by_output[recipe.output] = recipe;
  }
  auto* kernel = new Kernel;
  for (int output : *partition->outputs) kernel->push_back(by_output[output]);
  return kernel;
}

void FreeKernel(Context*, void* kernel) { delete static_cast<Kernel*>(kernel); }

int PrepareKernel(Context* context, Node* node) {
  ++preparations;
  NoteProfiler(context);
  for (const Recipe& recipe : *static_cast<Kernel*>(node->user_data)) {
    const IntArray* dims = context->tensors[recipe.input].dims;
    IntArray* shape = NewIntArray(dims->begin(), dims->size);
    const int status = context->resize_tensor(context, &context->tensors[recipe.output], shape);
    if (status != kOk) return status;
  }
  return kOk;
}

int InvokeKernel(Context* context, Node* node) {
  NoteProfiler(context);
  ++invocations;
  for (const Recipe& recipe : *static_cast<Kernel*>(node->user_data)) {
    const Tensor& input = context->tensors[recipe.input];
    for (size_t i = 0; i < input.bytes / sizeof(float); ++i) {
      float value = input.data[i];
      for (int code : recipe.op_codes) value = code == kNeg ? -value : std::fabs(value);
      context->tensors[recipe.output].data[i] = value;
    }
  }
  return kOk;
}

// Fails unless it is handed the operator's own data, so that a hook which loses it is caught.
int InvokeKernelWithData(void* data, Context* context, Node* node) {
  return data == &invocations ? InvokeKernel(context, node) : kError;
}

Registration MakeRegistration(TestDelegate& self) {
  const bool opaque = self.delegate.builder != nullptr;
  const Callbacks callbacks{opaque ? InitKernel<2> : InitKernel<1>, FreeKernel, PrepareKernel,
                            InvokeKernel};
  Registration registration;
  if (self.style == Style::kClassic) {
    registration.callbacks = callbacks;
    return registration;
  }
  // TFLite deletes an opaque delegate's operator, and only borrows any other's.
  registration.external = opaque ? new Operator : &self.external;
  registration.external->callbacks = callbacks;
  if (self.style == Style::kExternalWithData) {
    registration.external->callbacks.invoke = nullptr;
    registration.external->invoke_with_data = InvokeKernelWithData;
    registration.external->data = &invocations;
  }
  return registration;
}

std::vector<int> SupportedNodes(Context* context) {
  IntArray* plan;
  context->get_execution_plan(context, &plan);
  std::vector<int> supported;
  for (int index : *plan) {
    Node* node;
    Registration* registration;
    context->get_node(context, index, &node, &registration);
    if (registration->builtin_code != kNeg && registration->builtin_code != kAbs) continue;
    if (context->tensors[*node->inputs->begin()].type == kFloat32) supported.push_back(index);
  }
  return supported;
}

int PrepareOpaqueDelegate(Context* context, Delegate* delegate, void* data) {
  auto& self = *static_cast<TestDelegate*>(data);
  NoteProfiler(context);
  if (self.fail_prepare) {
    context->report_error(context, "TestDelegate was told to fail");
    return kError;
  }
  const std::vector<int> supported = SupportedNodes(context);
  IntArray* nodes = NewIntArray(supported.data(), static_cast<int>(supported.size()));
  const int status = context->replace_nodes(context, MakeRegistration(self), nodes, delegate);
  std::free(nodes);
  return status;
}

int PrepareDelegate(Context* context, Delegate* delegate) {
  return PrepareOpaqueDelegate(context, delegate, delegate->data);
}

}  // namespace

extern "C" {

void* tflite_plugin_create_delegate(char** keys, char** values, size_t count,
                                    void (*report_error)(const char*)) {
  TestDelegate self;
  bool opaque = false;
  int64_t flags = 0;
  for (size_t i = 0; i < count; ++i) {
    const std::string option = std::string(keys[i]) + "=" + values[i];
    if (option == "kernel=external") {
      self.style = Style::kExternal;
    } else if (option == "kernel=external_with_data") {
      self.style = Style::kExternalWithData;
    } else if (option == "dynamic_tensors=1") {
      flags = kAllowDynamicTensors;
    } else if (option == "opaque=1") {
      opaque = true;
    } else if (option == "fail_prepare=1") {
      self.fail_prepare = true;
    } else if (option != "kernel=classic" && std::strcmp(values[i], "0") != 0) {
      report_error(("TestDelegate does not know " + option).c_str());
      return nullptr;
    }
  }
  auto* created = new TestDelegate(self);
  if (opaque) {
    created->builder = {created, PrepareOpaqueDelegate, {}, flags};
    created->delegate = {created, nullptr, {}, 0, &created->builder};
  } else {
    created->delegate = {created, PrepareDelegate, {}, flags, nullptr};
  }
  return &created->delegate;
}

void tflite_plugin_destroy_delegate(void* delegate) {
  if (delegate == nullptr) return;
  delete static_cast<TestDelegate*>(static_cast<Delegate*>(delegate)->data);
}

int test_delegate_saw_profiler() { return saw_profiler; }

int test_delegate_invocations() { return invocations; }

int test_delegate_preparations() { return preparations; }

void test_delegate_reset() {
  preparations = 0;
  saw_profiler = false;
  invocations = 0;
}

}  // extern "C"
