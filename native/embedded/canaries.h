// The canary models (scripts/make_canaries.py). They are built into the library, so that it works
// without the rest of the package.
#pragma once

#include <string_view>

namespace opscope::embedded {

std::string_view onnxruntime_canary();
std::string_view tflite_canary();

}  // namespace opscope::embedded
