// Calls the functions of ONNX Runtime's public C API. `api` is the address of its table, OrtApi.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>

#include "memory/peek.h"

namespace opscope::onnxruntime {

// OrtApi is a table of function pointers, and new versions only append to it. Version 14 has the
// slots up to 238, version 15 up to 249, version 23 up to 319, and version 24 has all of them.
enum Slot {
  kGetErrorMessage = 2,
  kCreateEnv = 3,
  kDisableTelemetryEvents = 6,
  kCreateSessionFromArray = 8,
  kRun = 9,
  kCreateSessionOptions = 10,
  kDisableCpuMemArena = 19,
  kSetSessionGraphOptimizationLevel = 23,
  kSetIntraOpNumThreads = 24,
  kSessionGetInputCount = 30,
  kSessionGetOutputCount = 31,
  kSessionGetOverridableInitializerCount = 32,
  kSessionGetInputTypeInfo = 33,
  kSessionGetOverridableInitializerTypeInfo = 35,
  kSessionGetInputName = 36,
  kSessionGetOutputName = 37,
  kSessionGetOverridableInitializerName = 38,
  kCreateRunOptions = 39,
  kRunOptionsGetRunTag = 45,
  kCreateTensorWithDataAsOrtValue = 49,
  kIsTensor = 50,
  kGetTensorMutableData = 51,
  kCastTypeInfoToTensorInfo = 55,
  kGetTensorElementType = 60,
  kGetDimensionsCount = 61,
  kGetDimensions = 62,
  kGetSymbolicDimensions = 63,
  kGetTensorTypeAndShape = 65,
  kGetValueType = 67,
  kCreateCpuMemoryInfo = 69,
  kAllocatorFree = 76,
  kGetAllocatorWithDefaultOptions = 78,
  kKernelInfoGetAttributeInt64 = 86,
  kKernelInfoGetAttributeString = 87,
  kKernelContextGetInput = 90,
  kReleaseStatus = 93,
  kReleaseSession = 95,
  kReleaseRunOptions = 97,
  kReleaseTypeInfo = 98,
  kReleaseTensorTypeAndShapeInfo = 99,
  kReleaseAllocator = 132,
  kKernelInfoGetAttributeArrayInt64 = 163,
  kHasValue = 192,
  kKernelInfoGetInputCount = 230,
  kKernelInfoGetOutputCount = 231,
  kKernelInfoGetInputName = 232,
  kKernelInfoGetOutputName = 233,
  kKernelInfoGetInputTypeInfo = 234,
  kGetSessionConfigEntry = 238,
  kKernelInfoGetConstantInputTensor = 249,
  kKernelInfoGetAllocator = 278,
  kGetKeyValue = 297,
  kReleaseKeyValuePairs = 300,
  kAllocatorGetStats = 319,
  kGetTensorElementTypeAndShapeDataReference = 414,
};

using Function = void (*)();

template <class Result, class... Arguments>
Result invoke(Address api, Slot slot, Arguments... arguments) {
  const Function function = reinterpret_cast<const Function*>(api)[slot];
  return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
}

template <class... Arguments>
bool succeeds(Address api, Slot slot, Arguments... arguments) {
  if (!api) return false;
  void* const status = invoke<void*>(api, slot, arguments...);
  if (status) invoke<void>(api, kReleaseStatus, status);
  return !status;
}

// Throws std::runtime_error with the runtime's message, if the call fails.
template <class... Arguments>
void require(Address api, Slot slot, Arguments... arguments) {
  const auto release = [api](void* status) { invoke<void>(api, kReleaseStatus, status); };
  const std::unique_ptr<void, decltype(release)> status(invoke<void*>(api, slot, arguments...),
                                                        release);
  if (status) throw std::runtime_error(invoke<const char*>(api, kGetErrorMessage, status.get()));
}

// Calls a function that makes an object. The result owns it, and is null if the call has failed.
template <class... Arguments>
auto made_by(Address api, Slot make, Slot release, Arguments... arguments) {
  void* object = nullptr;
  if (!succeeds(api, make, arguments..., &object)) object = nullptr;
  const auto free = [api, release](void* owned) { invoke<void>(api, release, owned); };
  return std::unique_ptr<void, decltype(free)>(object, free);
}

// Calls a function that first tells how many items it has, and then fills them in.
template <class Items, class... Arguments>
std::optional<Items> filled_by(Address api, Slot slot, Arguments... arguments) {
  size_t size = 0;
  typename Items::value_type* const nowhere = nullptr;
  if (!succeeds(api, slot, arguments..., nowhere, &size)) return std::nullopt;
  Items items(size, 0);
  if (size && !succeeds(api, slot, arguments..., items.data(), &size)) return std::nullopt;
  return items;
}

template <class... Arguments>
std::optional<std::string> text_from(Address api, Slot slot, Arguments... arguments) {
  auto text = filled_by<std::string>(api, slot, arguments...);
  if (text && !text->empty()) text->pop_back();  // The null terminator.
  return text;
}

}  // namespace opscope::onnxruntime
