#include <stdexcept>

#include "embedded/runtimes.h"
#include "embedded/tflite_entries.h"

namespace opscope::embedded {

const opscope_tflite_entries tflite_entries = {};

std::string check_tflite(const loaded_object&, const std::string&) {
  throw std::runtime_error("there is no self-check for this runtime");
}

}  // namespace opscope::embedded
