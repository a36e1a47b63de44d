#include <stdexcept>

#include "embedded/onnxruntime_entries.h"
#include "embedded/runtimes.h"

namespace opscope::embedded {

const opscope_onnxruntime_entries onnxruntime_entries = {};

std::string check_onnxruntime(const loaded_object&, const std::string&) {
  throw std::runtime_error("there is no self-check for this runtime");
}

}  // namespace opscope::embedded
