// Finds the registration of XNNPACK's kernel in a loaded library. It needs no symbol, so it also
// works where TFLite is linked into another library. This is plain C, because the preloaded library
// uses it too.
#pragma once

#include <link.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

// The start of a TfLiteRegistration; see Registration in c_api.h. TFLite copies it into each
// partition, and calls `init` with the subgraph's context before XNNPACK looks for a profiler.
struct xnnpack_kernel {
  void* (*init)(void* context, const char* parameters, size_t length);
  void (*free)(void* context, void* data);
};

// Returns null unless the library has exactly one candidate. The result is in the library's RELRO
// segment, which is read-only. The library must have been relocated.
struct xnnpack_kernel* find_xnnpack_kernel(ElfW(Addr) base, const ElfW(Phdr) * headers,
                                           size_t header_count);

#ifdef __cplusplus
}
#endif
