#include "embedded/onnxruntime_entries.h"
#include "preload/preload.h"

void onnxruntime_object_starts(const struct loaded_object* object) { (void)object; }
