// Observes the calls of a canary's kernels. This proves that the vtable slot that the hook replaces
// is Compute. It also learns how to find a kernel's run from the kernel's context.
#pragma once

#include <vector>

#include "onnxruntime/layout.h"

namespace opscope::onnxruntime {

// Call `start_probe`, run the canary once on this thread, and then call `finish_probe` with the
// pybind11 RunOptions of that run. `finish_probe` returns the complete layout, or throws
// std::runtime_error.
void start_probe(const Layout& layout, const std::vector<Kernel>& canary);
Layout finish_probe(Layout layout, const std::vector<Kernel>& canary, Address options);

}  // namespace opscope::onnxruntime
