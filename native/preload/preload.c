#include "preload/preload.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#define EXPORTED __attribute__((visibility("default")))

// With this model, a thread's first access does not allocate.
static _Thread_local char thread_tag[OPSCOPE_TAG_BYTES + 1]
    __attribute__((tls_model("initial-exec")));

EXPORTED void opscope_tag(const char* tag) {
  const size_t size = tag ? strnlen(tag, OPSCOPE_TAG_BYTES) : 0;
  if (size) memcpy(thread_tag, tag, size);
  thread_tag[size] = '\0';
}

static size_t copy_tag(char* tag) {
  const size_t size = strlen(thread_tag);
  memcpy(tag, thread_tag, size);
  return size;
}

// glibc's start-up code in each program and library calls this function, if it is defined.
EXPORTED void __gmon_start__(void) {
  struct loaded_object object;
  if (!object_at(__builtin_return_address(0), &object)) return;
  onnxruntime_object_starts(&object);
  tflite_object_starts(&object);
}

static const struct opscope_entries* load_embedded(void) {
  static const struct opscope_preloaded preloaded = {copy_tag};
  char path[PATH_MAX + sizeof "/" OPSCOPE_EMBEDDED_FILE];
  Dl_info info;
  void* own = NULL;
  // The origin is absolute, even if LD_PRELOAD is relative and the directory has changed.
  if (!dladdr1(&preloaded, &info, &own, RTLD_DL_LINKMAP) || dlinfo(own, RTLD_DI_ORIGIN, path)) {
    return NULL;
  }
  void* library = dlopen(strcat(path, "/" OPSCOPE_EMBEDDED_FILE), RTLD_NOW | RTLD_LOCAL);
  __typeof__(opscope_embedded)* entry = library ? dlsym(library, "opscope_embedded") : NULL;
  if (entry) return entry(&preloaded);
  dprintf(2, "opscope: nothing is recorded, as %s\n", dlerror());
  return NULL;
}

// Several threads may load the C++ half at once, and they get the same result. A lock could
// deadlock with the loader's lock, or stay locked in the child of a fork.
const struct opscope_entries* embedded(void) {
  static const struct opscope_entries* _Atomic entries;
  static atomic_bool has_tried;
  if (!has_tried) {
    const int saved_errno = errno;
    entries = load_embedded();
    has_tried = true;
    errno = saved_errno;
  }
  return entries;
}
