// What the wrappers in preload/tflite.c call. This header is plain C.
#pragma once

struct opscope_tflite_entries {
  char unused;
};
