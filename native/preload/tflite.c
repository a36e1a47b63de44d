#include "embedded/tflite_entries.h"
#include "preload/preload.h"

void tflite_object_starts(const struct loaded_object* object) { (void)object; }
