// Asks ONNX Runtime's public C API about a kernel. An `info` is the kernel's OrtKernelInfo, and a
// `context` is the OrtKernelContext of one of its calls. The methods may throw std::bad_alloc.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "memory/peek.h"
#include "recorder/tensor_description.h"

namespace opscope::onnxruntime {

struct Shape {
  const intptr_t* sizes;
  size_t rank;
};
using ShapeRoom = intptr_t[32];

struct CApi {
  Address functions;  // The table OrtApi, or 0. Without it, every answer is empty.
  uint32_t version;   // The runtime's minor version, which tells how long the table is.

  // The names of the values that a kernel reads, and of those that it writes.
  std::vector<std::string> input_names(Address info) const;
  std::vector<std::string> output_names(Address info) const;

  // Returns nothing if the node has no such attribute, or has it with another type.
  std::optional<int64_t> integer_attribute(Address info, const char* name) const;
  std::optional<std::vector<int64_t>> integers_attribute(Address info, const char* name) const;
  std::optional<std::string> text_attribute(Address info, const char* name) const;

  // Describes the call's input at this position, without its name, role and position. Returns
  // nothing if the input is absent, which a prepacked weight is too.
  std::optional<TensorDescription> input(const void* context, size_t position) const;
  // The same as the graph declares it. Returns nothing unless all of its sizes are fixed.
  std::optional<TensorDescription> declared_input(Address info, size_t position) const;
  bool is_constant_input(Address info, size_t position) const;

  // The shape of an OrtValue, which may be null. Returns nothing unless it is a tensor. From
  // version 1.24, the sizes are the value's own. An older runtime allocates a copy, which goes to
  // `room`.
  std::optional<Shape> shape_of(const void* value, ShapeRoom& room) const noexcept;

  // The bytes in use in the arena of the kernel's provider, or kAbsent if it has none. The runtime
  // tells that from version 1.23.
  uint64_t arena_bytes(Address info) const;
};

// What the runtime's OrtGetApiBase returns.
struct ApiBase {
  const void* (*get_api)(uint32_t version);
  const char* (*get_version)();  // Such as "1.23.2".
};
CApi c_api_of(const ApiBase& base);

// Returns the API that a runtime has last passed to this library. A runtime does that when session
// options load this library through `register_custom_ops_library`. The self-check does so for its
// canaries. A process may hold several builds, so each build's Layout keeps its own API.
CApi latest_c_api();

}  // namespace opscope::onnxruntime
