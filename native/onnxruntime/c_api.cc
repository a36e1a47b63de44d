#include "onnxruntime/c_api.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <iterator>

#include "onnxruntime/api_table.h"

namespace opscope::onnxruntime {
namespace {

constexpr uint32_t kApiVersion = 14, kVersionWithConstants = 15, kVersionWithArenaStats = 23,
                   kVersionWithShapeReference = 24;

// The two lists are indexed by ONNXType and by ONNXTensorElementDataType.
constexpr int kTensor = 1, kDefaultMemory = 0;
constexpr const char* kValueTypes[] = {"unknown", "tensor",        "sequence", "map",
                                       "opaque",  "sparse_tensor", "optional"};
struct ElementType {
  const char* name;
  uint64_t bits;  // 0 if its elements have no fixed size.
};
constexpr ElementType kElementTypes[] = {
    {"unknown", 0},        {"float32", 32},     {"uint8", 8},          {"int8", 8},
    {"uint16", 16},        {"int16", 16},       {"int32", 32},         {"int64", 64},
    {"string", 0},         {"bool", 8},         {"float16", 16},       {"float64", 64},
    {"uint32", 32},        {"uint64", 64},      {"complex64", 64},     {"complex128", 128},
    {"bfloat16", 16},      {"float8e4m3fn", 8}, {"float8e4m3fnuz", 8}, {"float8e5m2", 8},
    {"float8e5m2fnuz", 8}, {"uint4", 4},        {"int4", 4},           {"float4e2m1", 4},
    {"uint2", 2},          {"int2", 2},         {"float8e8m0", 8}};

template <class T, size_t N>
const T& entry_in(const T (&entries)[N], int number) {
  return entries[number >= 0 && size_t(number) < N ? number : 0];
}

// The runtime calls us on the thread that makes the canary.
thread_local CApi latest_api{};

std::vector<std::string> value_names(Address api, Slot get_count, Slot get_name, Address info) {
  std::vector<std::string> names;
  size_t count = 0;
  if (!succeeds(api, get_count, info, &count)) return names;
  while (names.size() < count)
    names.push_back(text_from(api, get_name, info, names.size()).value_or(""));
  return names;
}

// Takes an OrtTensorTypeAndShapeInfo, which may be null.
std::optional<TensorDescription> tensor_of(Address api, const void* type_and_shape) {
  int element_type = 0;
  size_t rank = 0;
  if (!type_and_shape || !succeeds(api, kGetTensorElementType, type_and_shape, &element_type) ||
      !succeeds(api, kGetDimensionsCount, type_and_shape, &rank)) {
    return std::nullopt;
  }
  TensorDescription tensor;
  tensor.shape.resize(rank);
  if (!succeeds(api, kGetDimensions, type_and_shape, tensor.shape.data(), rank))
    return std::nullopt;
  auto [name, bits] = entry_in(kElementTypes, element_type);
  tensor.dtype = name;
  if (!bits) return tensor;
  for (const int64_t size : tensor.shape) bits *= size;
  tensor.bytes = (bits + 7) / 8;
  return tensor;
}

}  // namespace

CApi latest_c_api() { return latest_api; }

std::vector<std::string> CApi::input_names(Address info) const {
  return value_names(functions, kKernelInfoGetInputCount, kKernelInfoGetInputName, info);
}

std::vector<std::string> CApi::output_names(Address info) const {
  return value_names(functions, kKernelInfoGetOutputCount, kKernelInfoGetOutputName, info);
}

std::optional<int64_t> CApi::integer_attribute(Address info, const char* name) const {
  int64_t value = 0;
  if (!succeeds(functions, kKernelInfoGetAttributeInt64, info, name, &value)) return std::nullopt;
  return value;
}

std::optional<std::vector<int64_t>> CApi::integers_attribute(Address info, const char* name) const {
  return filled_by<std::vector<int64_t>>(functions, kKernelInfoGetAttributeArrayInt64, info, name);
}

std::optional<std::string> CApi::text_attribute(Address info, const char* name) const {
  return text_from(functions, kKernelInfoGetAttributeString, info, name);
}

std::optional<TensorDescription> CApi::input(const void* context, size_t position) const {
  const void* value = nullptr;
  int has_value = 0, value_type = 0;
  if (!succeeds(functions, kKernelContextGetInput, context, position, &value) || !value ||
      !succeeds(functions, kHasValue, value, &has_value) || !has_value ||
      !succeeds(functions, kGetValueType, value, &value_type)) {
    return std::nullopt;
  }
  if (value_type != kTensor) {
    TensorDescription other;
    other.dtype = entry_in(kValueTypes, value_type);
    other.is_tensor = false;
    return other;
  }
  auto tensor = tensor_of(
      functions,
      made_by(functions, kGetTensorTypeAndShape, kReleaseTensorTypeAndShapeInfo, value).get());
  void* data = nullptr;
  if (tensor && succeeds(functions, kGetTensorMutableData, value, &data)) {
    tensor->address = address_of(data);
  }
  return tensor;
}

std::optional<TensorDescription> CApi::declared_input(Address info, size_t position) const {
  const auto type =
      made_by(functions, kKernelInfoGetInputTypeInfo, kReleaseTypeInfo, info, position);
  const void* type_and_shape = nullptr;  // It belongs to `type`.
  if (!type || !succeeds(functions, kCastTypeInfoToTensorInfo, type.get(), &type_and_shape)) {
    return std::nullopt;
  }
  auto tensor = tensor_of(functions, type_and_shape);
  // An unknown rank reads as a scalar, and no scalar is prepacked.
  const bool is_fixed = tensor && !tensor->shape.empty() &&
                        *std::min_element(tensor->shape.begin(), tensor->shape.end()) >= 0;
  return is_fixed ? tensor : std::nullopt;
}

bool CApi::is_constant_input(Address info, size_t position) const {
  int is_constant = 0;
  const void* value = nullptr;
  return version >= kVersionWithConstants &&
         succeeds(functions, kKernelInfoGetConstantInputTensor, info, position, &is_constant,
                  &value) &&
         is_constant;
}

std::optional<Shape> CApi::shape_of(const void* value, ShapeRoom& room) const noexcept {
  static_assert(sizeof(intptr_t) == sizeof(int64_t));
  int has_value = 0, is_tensor = 0, element_type = 0;
  if (!value || !succeeds(functions, kHasValue, value, &has_value) || !has_value ||
      !succeeds(functions, kIsTensor, value, &is_tensor) || !is_tensor) {
    return std::nullopt;
  }
  Shape shape{room, 0};
  if (version >= kVersionWithShapeReference) {
    const bool is_known = succeeds(functions, kGetTensorElementTypeAndShapeDataReference, value,
                                   &element_type, &shape.sizes, &shape.rank);
    return is_known ? std::optional(shape) : std::nullopt;
  }
  const auto copy =
      made_by(functions, kGetTensorTypeAndShape, kReleaseTensorTypeAndShapeInfo, value);
  const bool is_known = copy && succeeds(functions, kGetDimensionsCount, copy.get(), &shape.rank) &&
                        shape.rank <= std::size(room) &&
                        succeeds(functions, kGetDimensions, copy.get(), +room, shape.rank);
  return is_known ? std::optional(shape) : std::nullopt;
}

uint64_t CApi::arena_bytes(Address info) const {
  if (version < kVersionWithArenaStats) return kAbsent;
  const auto allocator =
      made_by(functions, kKernelInfoGetAllocator, kReleaseAllocator, info, kDefaultMemory);
  if (!allocator) return kAbsent;
  const auto figures =
      made_by(functions, kAllocatorGetStats, kReleaseKeyValuePairs, allocator.get());
  if (!figures) return kAbsent;
  const auto figure = [&](const char* name) -> uint64_t {
    const char* const text = invoke<const char*>(functions, kGetKeyValue, figures.get(), name);
    return text ? std::strtoull(text, nullptr, 10) : 0;
  };
  // An allocator that is not an arena has no limit, and counts nothing.
  return figure("Limit") ? figure("InUse") : kAbsent;
}

CApi c_api_of(const ApiBase& base) {
  // Asking for a version that the runtime lacks would make it print an error.
  const char* const dot = std::strchr(base.get_version(), '.');
  return {address_of(base.get_api(kApiVersion)), dot ? uint32_t(std::atoi(dot + 1)) : 0};
}

// ONNX Runtime calls this when it loads a custom operator library. It registers no operator, and
// only saves the pointer to the API.
extern "C" __attribute__((visibility("default"))) void* RegisterCustomOps(void* /*options*/,
                                                                          const ApiBase* base) {
  latest_api = c_api_of(*base);
  return nullptr;
}

}  // namespace opscope::onnxruntime
