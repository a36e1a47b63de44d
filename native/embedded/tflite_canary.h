// Runs the canary through one of the two C APIs that a library with TFLite may export: TFLite's
// own, or LiteRT's.
#pragma once

#include <functional>
#include <vector>

#include "preload/object.h"

namespace opscope::embedded {

// It is false for a library that only uses TFLite inside, as MediaPipe does.
bool can_run_canary(const loaded_object& library);

// Loads the canary, with XNNPACK. Returns a function that runs it with all elements of its two
// inputs set to the given values, and returns the output. Both throw std::runtime_error.
//
// This is only for the checker. It frees nothing, and it may crash in an unknown version.
using RunCanary = std::function<std::vector<float>(float, float)>;
RunCanary load_canary(const loaded_object& library);

}  // namespace opscope::embedded
