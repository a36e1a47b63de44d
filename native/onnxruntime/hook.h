// The hook for ONNX Runtime. It replaces the Compute method of each kernel in a session (see
// shadow.h) with a function that times the call and adds an event to the current run.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "onnxruntime/layout.h"
#include "recorder/recorder.h"

namespace opscope::onnxruntime {

// What a recorder for these kernels must have room for.
ModelSize size_of(const std::vector<Kernel>& kernels);

// Hooks all of the kernels, or throws and hooks none. The hooks are freed when the kernels are
// destroyed. `results` has the names of the model's outputs.
void attach(const Layout& layout, const std::vector<Kernel>& kernels,
            const std::shared_ptr<Recorder>& recorder, const std::vector<std::string>& results);

// Removes the hooks from the kernels. No run may be in flight.
void detach(const std::vector<Kernel>& kernels);

class Shadow;

// While a Bypass exists, hooked kernels run without their hooks. It is for measuring what the hooks
// cost. No run may be in flight when it is created or destroyed.
class Bypass {
 public:
  explicit Bypass(const std::vector<Kernel>& hooked);
  ~Bypass();

 private:
  std::vector<std::pair<Address, Shadow*>> shadows_;  // Each kernel, and its shadow.
};

// Returns the key of a run that is given these RunOptions. Kernels on other threads find the run by
// that key.
inline uintptr_t run_key(const Layout& layout, Address options) {
  return options + layout.run_key_target;
}

}  // namespace opscope::onnxruntime
