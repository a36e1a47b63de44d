// How the preloaded library and the checker enter libopscope_embedded.so, the C++ half of the
// embedded recorder. This header is plain C. No exception may leave a function of these tables.
#pragma once

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

// These two are in the same folder as the preloaded library.
#define OPSCOPE_EMBEDDED_FILE "libopscope_embedded.so"
#define OPSCOPE_CHECKER_FILE "opscope_checker"

// The checker writes its verdict to this descriptor.
#define OPSCOPE_VERDICT_DESCRIPTOR 3

// More than a run keeps, so that the recorder can cut a tag between two characters.
#define OPSCOPE_TAG_BYTES 68

// What the C++ half needs from the preloaded library.
struct opscope_preloaded {
  // Copies the calling thread's tag, and returns its size. There is room for OPSCOPE_TAG_BYTES.
  size_t (*copy_tag)(char* tag);
  void (*write_warning)(const char* format, ...);
};

struct opscope_entries {
  const struct opscope_onnxruntime_entries* onnxruntime;
  const struct opscope_tflite_entries* tflite;
  // The body of the checker; see checker.h. `library` is from dlopen.
  void (*check)(const char* runtime, const char* level, void* library);
};

// The only export of the C++ half. Returns null if nothing is to be recorded, as when
// there is no recording folder. The checker passes null.
const struct opscope_entries* opscope_embedded(const struct opscope_preloaded* preloaded);

#ifdef __cplusplus
}
#endif
