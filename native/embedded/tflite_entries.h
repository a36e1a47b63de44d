// What the wrappers in preload/tflite.c call. This header is plain C.
#pragma once

struct opscope_tflite_entries {
  // Called before XNNPACK's `init`, with its arguments. `library` is any address in the runtime.
  void (*partition_begins)(void* context, const void* parameters, const void* library);
  // Called after XNNPACK has freed that partition, or has failed to make it.
  void (*partition_ends)(void* context);
};
