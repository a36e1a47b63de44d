// Patches the registration of XNNPACK's kernel, in any library that has TFLite linked into it.
//
// A process can hold several copies of TFLite, and a kernel's arguments do not tell which copy it
// belongs to. So each copy gets a pair of wrappers of its own.
#include <stdatomic.h>

#include "embedded/tflite_entries.h"
#include "preload/preload.h"
#include "tflite/xnnpack_scan.h"

#define FOR_EACH_COPY(DO) DO(0) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7)
enum { kMostCopies = 8 };

static struct copy {
  const struct xnnpack_kernel* place;  // In the library.
  struct xnnpack_kernel original;
  atomic_bool has_reported;
} copies[kMostCopies];

static struct xnnpack_kernel wrappers_of(int copy);

static void* init(int copy, void* context, const char* parameters, size_t length) {
  struct copy* const own = &copies[copy];
  // Python's entry puts a wrapper over ours in the libraries whose models it records itself.
  const bool is_ours =
      __atomic_load_n(&own->place->init, __ATOMIC_RELAXED) == wrappers_of(copy).init;
  const struct opscope_entries* const entries = is_ours ? embedded() : NULL;
  if (!entries) return own->original.init(context, parameters, length);
  own->has_reported = true;
  entries->tflite->partition_begins(context, parameters, own->place);
  void* const data = own->original.init(context, parameters, length);
  if (!data) entries->tflite->partition_ends(context);  // The runtime will not call `free`.
  return data;
}

static void release(int copy, void* context, void* data) {
  copies[copy].original.free(context, data);
  if (data && copies[copy].has_reported) embedded()->tflite->partition_ends(context);
}

#define WRAPPERS(copy)                                                             \
  static void* init_##copy(void* context, const char* parameters, size_t length) { \
    return init(copy, context, parameters, length);                                \
  }                                                                                \
  static void release_##copy(void* context, void* data) { release(copy, context, data); }
FOR_EACH_COPY(WRAPPERS)

// This is a switch and not a table of addresses, which every process would have to relocate.
static struct xnnpack_kernel wrappers_of(int copy) {
#define CASE(copy) \
  case copy:       \
    return (struct xnnpack_kernel){init_##copy, release_##copy};
  switch (copy) { FOR_EACH_COPY(CASE) }
  return (struct xnnpack_kernel){NULL, NULL};
}

static const struct xnnpack_kernel* kernel_in(const struct loaded_object* object) {
  return find_xnnpack_kernel(object->base, object->segments, object->segment_count);
}

// False after dlclose has unloaded the copy's library, even if another library is there now.
static bool is_loaded(int copy) {
  const struct xnnpack_kernel* const place = copies[copy].place;
  struct loaded_object object;
  return place && object_at(place, &object) && kernel_in(&object) == place &&
         place->free == wrappers_of(copy).free;
}

static void give_up(const struct loaded_object* object, const char* reason) {
  write_warning("the TFLite in %s is not recorded, as %s",
                object->position ? object->path : "this program", reason);
}

void tflite_object_starts(const struct loaded_object* object) {
  const struct xnnpack_kernel* const place = kernel_in(object);
  // A function outside the library means that the library has been patched already.
  if (!place || !segment_at(object, (const void*)place->init) || is_disabled()) return;
  int copy = 0;
  while (copy < kMostCopies && is_loaded(copy)) ++copy;
  if (copy == kMostCopies) return give_up(object, "eight other copies of it are loaded");
  copies[copy].place = place;
  copies[copy].original = *place;
  const struct xnnpack_kernel wrappers = wrappers_of(copy);
  if (!overwrite(object, place, &wrappers, sizeof wrappers)) {
    give_up(object, "XNNPACK's kernel cannot be changed");
  }
}
