#include "embedded/entries.h"

#include "embedded/capture.h"
#include "embedded/child_check.h"
#include "embedded/runtimes.h"

using namespace opscope::embedded;

__attribute__((visibility("default"))) const opscope_entries* opscope_embedded(
    const opscope_preloaded* preloaded) {
  static const opscope_entries entries = {&onnxruntime_entries, &tflite_entries, check_in_child};
  if (preloaded) take_tags_from(*preloaded);
  return &entries;
}
