#include "onnxruntime/c_api.h"

#include <cstdint>
#include <iterator>
#include <memory>
#include <string>

namespace opscope::onnxruntime {
namespace {

// OrtApi is a table of function pointers, and new versions only append to it. Version 14 has all
// the slots below.
constexpr uint32_t kApiVersion = 14;
enum Slot {
  kGetTensorElementType = 60,
  kGetDimensionsCount = 61,
  kGetDimensions = 62,
  kGetTensorTypeAndShape = 65,
  kGetValueType = 67,
  kKernelContextGetInputCount = 88,
  kKernelContextGetInput = 90,
  kReleaseStatus = 93,
  kReleaseTensorTypeAndShapeInfo = 99,
  kHasValue = 192,
  kKernelInfoGetInputCount = 230,
  kKernelInfoGetOutputCount = 231,
  kKernelInfoGetInputName = 232,
  kKernelInfoGetOutputName = 233,
};

// The two lists of names are indexed by ONNXType and by ONNXTensorElementDataType.
constexpr int kTensor = 1;
constexpr const char* kValueTypes[] = {"unknown", "tensor",        "sequence", "map",
                                       "opaque",  "sparse_tensor", "optional"};
constexpr const char* kElementTypes[] = {
    "unknown",        "float32",    "uint8",          "int8",       "uint16",   "int16",
    "int32",          "int64",      "string",         "bool",       "float16",  "float64",
    "uint32",         "uint64",     "complex64",      "complex128", "bfloat16", "float8e4m3fn",
    "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "uint4",      "int4",     "float4e2m1",
    "uint2",          "int2",       "float8e8m0"};

template <size_t N>
const char* name_in(const char* const (&names)[N], int number) {
  return names[number >= 0 && size_t(number) < N ? number : 0];
}

using Function = void (*)();
// The runtime calls us on the thread that makes the canary.
thread_local Address latest_api = 0;

template <class Result, class... Arguments>
Result invoke(Address api, Slot slot, Arguments... arguments) {
  const Function function = reinterpret_cast<const Function*>(api)[slot];
  return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
}

template <class... Arguments>
bool succeeds(Address api, Slot slot, Arguments... arguments) {
  void* const status = invoke<void*>(api, slot, arguments...);
  if (status) invoke<void>(api, kReleaseStatus, status);
  return !status;
}

std::string value_name(Address api, Slot get_name, Address kernel_info, size_t index) {
  size_t size = 0;  // Includes the null terminator.
  if (!succeeds(api, get_name, kernel_info, index, static_cast<char*>(nullptr), &size) ||
      size == 0) {
    return {};
  }
  std::string name(size - 1, '\0');
  return succeeds(api, get_name, kernel_info, index, name.data(), &size) ? name : "";
}

std::vector<std::string> value_names(Address api, Slot get_count, Slot get_name,
                                     Address kernel_info) {
  std::vector<std::string> names;
  size_t count = 0;
  if (!api || !succeeds(api, get_count, kernel_info, &count)) return names;
  while (names.size() < count)
    names.push_back(value_name(api, get_name, kernel_info, names.size()));
  return names;
}

bool describe_tensor(Address api, const void* value, InputDescription& input) {
  void* info = nullptr;
  if (!succeeds(api, kGetTensorTypeAndShape, value, &info)) return false;
  const auto release = [api](void* owned) {
    invoke<void>(api, kReleaseTensorTypeAndShapeInfo, owned);
  };
  const std::unique_ptr<void, decltype(release)> owner(info, release);
  int element_type = 0;
  size_t rank = 0;
  if (!succeeds(api, kGetTensorElementType, info, &element_type) ||
      !succeeds(api, kGetDimensionsCount, info, &rank)) {
    return false;
  }
  input.dtype = name_in(kElementTypes, element_type);
  input.shape.resize(rank);
  return succeeds(api, kGetDimensions, info, input.shape.data(), rank);
}

}  // namespace

Address latest_c_api() { return latest_api; }

std::vector<std::string> input_names(Address api, Address kernel_info) {
  return value_names(api, kKernelInfoGetInputCount, kKernelInfoGetInputName, kernel_info);
}

std::vector<std::string> output_names(Address api, Address kernel_info) {
  return value_names(api, kKernelInfoGetOutputCount, kKernelInfoGetOutputName, kernel_info);
}

std::vector<InputDescription> describe_inputs(Address api, Address kernel_info,
                                              const void* kernel_context) {
  std::vector<InputDescription> inputs;
  size_t count = 0;
  if (!api || !succeeds(api, kKernelContextGetInputCount, kernel_context, &count)) return inputs;
  for (size_t index = 0; index < count; ++index) {
    const void* value = nullptr;
    int has_value = 0, value_type = 0;
    if (!succeeds(api, kKernelContextGetInput, kernel_context, index, &value) || !value ||
        !succeeds(api, kHasValue, value, &has_value) || !has_value ||
        !succeeds(api, kGetValueType, value, &value_type)) {
      continue;
    }
    InputDescription input;
    input.name = value_name(api, kKernelInfoGetInputName, kernel_info, index);
    input.is_tensor = value_type == kTensor;
    input.dtype = name_in(kValueTypes, value_type);
    if (!input.is_tensor || describe_tensor(api, value, input)) inputs.push_back(std::move(input));
  }
  return inputs;
}

struct ApiBase {
  const Function* (*get_api)(uint32_t version);
};

// ONNX Runtime calls this when it loads a custom operator library. It registers no operator, and
// only saves the pointer to the API.
extern "C" __attribute__((visibility("default"))) void* RegisterCustomOps(void* /*options*/,
                                                                          const ApiBase* base) {
  latest_api = address_of(base->get_api(kApiVersion));
  return nullptr;
}

}  // namespace opscope::onnxruntime
