// What the wrappers in preload/onnxruntime.c call. This header is plain C.
#pragma once

struct opscope_onnxruntime_entries {
  char unused;
};
