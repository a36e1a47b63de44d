// Describes a kernel's inputs through ONNX Runtime's public C API.
#pragma once

#include <string>
#include <vector>

#include "memory/peek.h"
#include "recorder/operator_table.h"

namespace opscope::onnxruntime {

// Returns the API that a runtime has last passed to this library, or 0. A runtime does that when
// session options load this library through `register_custom_ops_library`. The self-check does so
// for its canaries. A process may hold several builds, so each build's Layout keeps its own API.
Address latest_c_api();

// The names of the values that a kernel reads, and of those that it writes.
std::vector<std::string> input_names(Address api, Address kernel_info);
std::vector<std::string> output_names(Address api, Address kernel_info);

// Describes the inputs of a kernel that is about to run. Absent and prepacked inputs are left out.
std::vector<InputDescription> describe_inputs(Address api, Address kernel_info,
                                              const void* kernel_context);

}  // namespace opscope::onnxruntime
