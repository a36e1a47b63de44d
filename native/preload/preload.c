#include "preload/preload.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define EXPORTED __attribute__((visibility("default")))

// With this model, a thread's first access does not allocate.
static _Thread_local char thread_tag[OPSCOPE_TAG_BYTES + 1]
    __attribute__((tls_model("initial-exec")));

EXPORTED void opscope_tag(const char* tag) {
  const size_t size = tag ? strnlen(tag, OPSCOPE_TAG_BYTES) : 0;
  if (size) memcpy(thread_tag, tag, size);
  thread_tag[size] = '\0';
}

// From opscope's Python extension, if that is loaded. Python never unloads an extension.
static size_t (*_Atomic copy_python_tag)(char* tag);

static size_t copy_tag(char* tag) {
  const size_t size = strlen(thread_tag);
  if (!size) return copy_python_tag ? copy_python_tag(tag) : 0;
  memcpy(tag, thread_tag, size);
  return size;
}

static bool look_for_runtimes(const struct loaded_object* object, void* unused) {
  (void)unused;
  void* const of_python = own_address(object, "opscope_copy_python_tag");
  if (of_python) copy_python_tag = of_python;
  onnxruntime_object_starts(object);
  tflite_object_starts(object);
  return false;
}

// The loader binds every object to the first `__gmon_start__` among the objects that the program
// started with. These say how ours stands to any other definition there.
static struct {
  bool is_known, is_past_ours;
  bool is_hidden;        // An earlier definition hides ours.
  bool is_second_copy;   // That definition is in another copy of this library, which does the job.
  void (*hidden)(void);  // Ours hides this later one.
} starts;

static bool note_start(const struct loaded_object* object, void* unused) {
  (void)unused;
  if (segment_at(object, &starts)) {
    starts.is_past_ours = true;
  } else if (starts.is_past_ours) {
    starts.hidden = own_address(object, "__gmon_start__");
  } else {
    starts.is_hidden = own_symbol(object, "__gmon_start__");
    starts.is_second_copy = starts.is_hidden && own_symbol(object, "opscope_tag");
  }
  return starts.is_hidden || starts.hidden;
}

static void find_other_starts(void) {
  if (!starts.is_known) find_object(note_start, NULL);
  starts.is_known = true;
}

// glibc's start-up code in each program and library calls this function, if it is defined. It is
// meant for gprof. This library has no start-up code, so it adds no call to another definition.
EXPORTED void __gmon_start__(void) {
  find_other_starts();
  struct loaded_object object;
  if (starts.is_hidden || !object_at(__builtin_return_address(0), &object)) return;
  // Call the definition that the object would have called. A plugin may have one of its own.
  void (*const other)(void) =
      starts.hidden ? starts.hidden : own_address(&object, "__gmon_start__");
  if (other) other();
  look_for_runtimes(&object, NULL);
}

// If the program exports a `__gmon_start__` of its own, as with -pg, ours is never called. The
// runtimes that the program links are then found here, which is still before its `main`.
__attribute__((constructor)) static void look_if_hidden(void) {
  find_other_starts();
  if (starts.is_hidden && !starts.is_second_copy) find_object(look_for_runtimes, NULL);
}

bool is_disabled(void) {
  const char* const value = getenv("OPSCOPE_DISABLE");
  const int saved_errno = errno;
  char word[5], more;
  const bool is_one_word = value && sscanf(value, "%4s %c", word, &more) == 1;
  errno = saved_errno;
  return is_one_word && !(strcmp(word, "1") && strcasecmp(word, "true") && strcasecmp(word, "yes"));
}

static const struct opscope_entries* load_embedded(void) {
  static const struct opscope_preloaded preloaded = {copy_tag, write_warning};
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
  write_warning("nothing is recorded, as %s", dlerror());
  return NULL;
}

// Several threads may load the C++ half at once, and they get the same result. A lock could
// deadlock with the loader's lock, or stay locked in the child of a fork.
const struct opscope_entries* embedded(void) {
  static const struct opscope_entries* _Atomic entries;
  static atomic_bool has_tried;
  if (!has_tried) {
    const int saved_errno = errno;
    entries = is_disabled() ? NULL : load_embedded();
    has_tried = true;
    errno = saved_errno;
  }
  return entries;
}
