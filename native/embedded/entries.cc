#include "embedded/entries.h"

#include "embedded/capture.h"
#include "embedded/checker.h"
#include "embedded/runtimes.h"

using namespace opscope::embedded;

__attribute__((visibility("default"))) const opscope_entries* opscope_embedded(
    const opscope_preloaded* preloaded) {
  static const opscope_entries entries = {&onnxruntime_entries, &tflite_entries, run_self_check};
  return !preloaded || prepare_captures(*preloaded) ? &entries : nullptr;
}
