// Patches the C API of an ONNX Runtime library. That API is a table of functions, OrtApi. It is
// patched in place when the library is loaded, because a program may copy the table later.
//
// A process can hold several copies of the runtime, and a function's arguments do not tell which
// copy it belongs to. So each copy gets a set of wrappers of its own.
#include <time.h>

#include "embedded/onnxruntime_entries.h"
#include "preload/preload.h"

// clang-format off

// For each wrapped function: its name here, its slot in the table, the first version that has it,
// its result, its parameters and their names. `copy` is passed on to ROW.
#define WRAPPED(ROW, copy) \
  ROW(copy, create, 7, 1, STATUS, (void* env, const char* path, void* options, void** out), (env, path, options, out)) \
  ROW(copy, create_from_array, 8, 1, STATUS, (void* env, void* bytes, size_t size, void* options, void** out), (env, bytes, size, options, out)) \
  ROW(copy, run, 9, 1, STATUS, (RUN_PARAMETERS), (RUN_ARGUMENTS)) \
  ROW(copy, clone_options, 12, 1, STATUS, (void* options, void** out), (options, out)) \
  ROW(copy, set_execution_mode, 13, 1, STATUS, (void* options, int mode), (options, mode)) \
  ROW(copy, enable_arena, 18, 1, STATUS, (void* options), (options)) \
  ROW(copy, disable_arena, 19, 1, STATUS, (void* options), (options)) \
  ROW(copy, set_optimization, 23, 1, STATUS, (void* options, int level), (options, level)) \
  ROW(copy, set_threads, 24, 1, STATUS, (void* options, int threads), (options, threads)) \
  ROW(copy, release_session, 95, 1, NOTHING, (void* session), (session)) \
  ROW(copy, release_options, 100, 1, NOTHING, (void* options), (options)) \
  ROW(copy, choose_global_pool, 120, 3, STATUS, (void* options), (options)) \
  ROW(copy, run_with_binding, 133, 5, STATUS, (void* session, const void* options, const void* binding), (session, options, binding)) \
  ROW(copy, create_binding, 134, 5, STATUS, (void* session, void** out), (session, out)) \
  ROW(copy, release_binding, 135, 5, NOTHING, (void* binding), (binding)) \
  ROW(copy, bind_input, 136, 5, STATUS, (void* binding, const char* name, void* input), (binding, name, input)) \
  ROW(copy, clear_bound_inputs, 141, 5, NOTHING, (void* binding), (binding)) \
  ROW(copy, create_sharing, 168, 8, STATUS, (void* env, const char* path, void* options, void* weights, void** out), (env, path, options, weights, out)) \
  ROW(copy, create_sharing_from_array, 169, 8, STATUS, (void* env, void* bytes, size_t size, void* options, void* weights, void** out), (env, bytes, size, options, weights, out)) \
  ROW(copy, run_async, 260, 16, STATUS, (RUN_PARAMETERS, opscope_ort_callback* callback, void* data), (RUN_ARGUMENTS, callback, data))

#define RUN_PARAMETERS void* session, const void* options, const char* const* input_names, const void* const* inputs, size_t input_count, const char* const* output_names, size_t output_count, void** outputs
#define RUN_ARGUMENTS session, options, input_names, inputs, input_count, output_names, output_count, outputs
#define STATUS_TYPE void*
#define STATUS_RETURN return
#define NOTHING_TYPE void
#define NOTHING_RETURN
#define WITHOUT_BRACKETS(...) __VA_ARGS__
#define FOR_EACH_COPY(DO) DO(0) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7)

// clang-format on

enum { kOldestVersion = 14, kMostCopies = 8, kRunSlot = 9, kMostSlots = 261 };

typedef void (*function)(void);

struct api_base {
  const function* (*get_api)(uint32_t version);
  const char* (*get_version)(void);  // Such as "1.23.2".
};

// One loaded copy of the runtime, with its own functions from before the patch.
static struct copy {
  const struct api_base* base;
  const function* table;
#define MEMBER(copy, name, slot, since, result, parameters, arguments) \
  result##_TYPE(*name) parameters;
  WRAPPED(MEMBER, )
} copies[kMostCopies];

static uint64_t now_ns(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (uint64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

// Reports the new session in `*out`, unless `status` is an error. Returns `status`.
static void* created(const struct copy* own, uint64_t started_ns, void* status, void** out,
                     struct opscope_ort_session session) {
  if (status) return status;
  session.api_base = own->base;
  session.session = *out;
  session.load_ns = now_ns() - started_ns;
  if (embedded()) embedded()->onnxruntime->created(&session);
  return NULL;
}

static void report(enum opscope_ort_change change, const void* object, intptr_t value) {
  if (embedded()) embedded()->onnxruntime->changed(change, object, value);
}

// Reports a change, unless `status` is an error. Returns `status`.
static void* changed(void* status, enum opscope_ort_change change, void* object, intptr_t value) {
  if (!status) report(change, object, value);
  return status;
}

static void* create(const struct copy* own, void* env, const char* path, void* options,
                    void** out) {
  const uint64_t started_ns = now_ns();
  return created(own, started_ns, own->create(env, path, options, out), out,
                 (struct opscope_ort_session){.options = options, .path = path});
}

static void* create_from_array(const struct copy* own, void* env, void* bytes, size_t size,
                               void* options, void** out) {
  const uint64_t started_ns = now_ns();
  return created(own, started_ns, own->create_from_array(env, bytes, size, options, out), out,
                 (struct opscope_ort_session){.options = options, .bytes = bytes, .size = size});
}

static void* create_sharing(const struct copy* own, void* env, const char* path, void* options,
                            void* weights, void** out) {
  const uint64_t started_ns = now_ns();
  return created(own, started_ns, own->create_sharing(env, path, options, weights, out), out,
                 (struct opscope_ort_session){.options = options, .path = path});
}

static void* create_sharing_from_array(const struct copy* own, void* env, void* bytes, size_t size,
                                       void* options, void* weights, void** out) {
  const uint64_t started_ns = now_ns();
  void* const status = own->create_sharing_from_array(env, bytes, size, options, weights, out);
  return created(own, started_ns, status, out,
                 (struct opscope_ort_session){.options = options, .bytes = bytes, .size = size});
}

static void* run(const struct copy* own, RUN_PARAMETERS) {
  const struct opscope_entries* const entries = embedded();
  return entries ? entries->onnxruntime->run(own->run, RUN_ARGUMENTS) : own->run(RUN_ARGUMENTS);
}

static void* run_with_binding(const struct copy* own, void* session, const void* options,
                              const void* binding) {
  const struct opscope_entries* const entries = embedded();
  if (!entries) return own->run_with_binding(session, options, binding);
  return entries->onnxruntime->run_with_binding(own->run_with_binding, session, options, binding);
}

static void* run_async(const struct copy* own, RUN_PARAMETERS, opscope_ort_callback* callback,
                       void* data) {
  const struct opscope_entries* const entries = embedded();
  if (!entries) return own->run_async(RUN_ARGUMENTS, callback, data);
  return entries->onnxruntime->run_async(own->run_async, RUN_ARGUMENTS, callback, data);
}

static void release_session(const struct copy* own, void* session) {
  if (embedded()) {
    embedded()->onnxruntime->release_session(own->release_session, session);
  } else {
    own->release_session(session);
  }
}

static void* clone_options(const struct copy* own, void* options, void** out) {
  void* const status = own->clone_options(options, out);
  if (!status) report(kOrtOptionsCloned, *out, (intptr_t)options);
  return status;
}

static void* set_execution_mode(const struct copy* own, void* options, int mode) {
  return changed(own->set_execution_mode(options, mode), kOrtExecutionModeSet, options, mode);
}

static void* enable_arena(const struct copy* own, void* options) {
  return changed(own->enable_arena(options), kOrtArenaSet, options, true);
}

static void* disable_arena(const struct copy* own, void* options) {
  return changed(own->disable_arena(options), kOrtArenaSet, options, false);
}

static void* set_optimization(const struct copy* own, void* options, int level) {
  return changed(own->set_optimization(options, level), kOrtOptimizationSet, options, level);
}

static void* set_threads(const struct copy* own, void* options, int threads) {
  return changed(own->set_threads(options, threads), kOrtThreadsSet, options, threads);
}

static void* choose_global_pool(const struct copy* own, void* options) {
  return changed(own->choose_global_pool(options), kOrtGlobalPoolChosen, options, 0);
}

// A release is reported first. Afterwards, another thread may get an object at the same address.
static void release_options(const struct copy* own, void* options) {
  report(kOrtOptionsReleased, options, 0);
  own->release_options(options);
}

static void release_binding(const struct copy* own, void* binding) {
  report(kOrtBindingReleased, binding, 0);
  own->release_binding(binding);
}

static void* create_binding(const struct copy* own, void* session, void** out) {
  void* const status = own->create_binding(session, out);
  if (!status) report(kOrtBindingCreated, *out, (intptr_t)session);
  return status;
}

static void* bind_input(const struct copy* own, void* binding, const char* name, void* input) {
  void* const status = own->bind_input(binding, name, input);
  if (!status && embedded()) embedded()->onnxruntime->bound(binding, name, input);
  return status;
}

static void clear_bound_inputs(const struct copy* own, void* binding) {
  own->clear_bound_inputs(binding);
  report(kOrtBoundInputsCleared, binding, 0);
}

// clang-format off

// The wrappers, such as run_0. Each passes its copy to the function of its name above.
#define WRAPPER(copy, name, slot, since, result, parameters, arguments) \
  static result##_TYPE name##_##copy parameters { \
    result##_RETURN name(&copies[copy], WITHOUT_BRACKETS arguments); \
  }
#define WRAPPERS(copy) WRAPPED(WRAPPER, copy)
FOR_EACH_COPY(WRAPPERS)

// This is a switch and not a table of addresses, which every process would have to relocate.
static function wrapper_of(int copy, int slot) {
#define CASE(copy, name, slot, ...) case slot * kMostCopies + copy: return (function)name##_##copy;
#define CASES(copy) WRAPPED(CASE, copy)
  switch (slot * kMostCopies + copy) { FOR_EACH_COPY(CASES) }
  return NULL;
}

// clang-format on

// False after dlclose has unloaded the copy's library, even if another library is there now.
static bool is_loaded(int copy) {
  if (!copies[copy].table) return false;
  const function* const slot = &copies[copy].table[kRunSlot];
  struct loaded_object object;
  return object_at(slot, &object) && *slot == wrapper_of(copy, kRunSlot);
}

// Returns the 23 of "1.23.2", or 0 for another major version, whose table may differ.
static int minor_version(const char* version) {
  int minor = 0;
  if (version[0] != '1' || version[1] != '.') return 0;
  for (version += 2; *version >= '0' && *version <= '9'; ++version)
    minor = 10 * minor + *version - '0';
  return minor;
}

static void give_up(const struct loaded_object* object, const char* reason) {
  write_warning("the ONNX Runtime in %s is not recorded, as %s", object->path, reason);
}

void onnxruntime_object_starts(const struct loaded_object* object) {
  const struct api_base* (*const get_api_base)(void) = own_address(object, "OrtGetApiBase");
  // A library that only forwards to the runtime has no providers. Its OrtGetApiBase may need its
  // constructors, which have not run yet. The runtime's own only returns a constant.
  if (!get_api_base || !object->position ||
      !own_symbol(object, "OrtSessionOptionsAppendExecutionProvider_CPU") || is_disabled()) {
    return;
  }
  const struct api_base* const base = get_api_base();
  const int version = minor_version(base->get_version());
  if (version < kOldestVersion) return give_up(object, "only 1.14 and later 1.x are known");
  const function* const table = base->get_api(1);

  int copy = kMostCopies;
  for (int other = kMostCopies - 1; other >= 0; --other) {
    if (!is_loaded(other)) {
      copy = other;
    } else if (copies[other].table == table) {
      return;
    }
  }
  if (copy == kMostCopies) return give_up(object, "eight other copies of it are loaded");

  // All slots are written at once, so that either all are patched or none is.
  function patched[kMostSlots];
  size_t slots = 0;
  copies[copy].base = base;
  copies[copy].table = table;
#define SAVE(copy, name, slot, since, result, parameters, arguments) \
  if (version >= since)                                              \
    copies[copy].name = (result##_TYPE(*) parameters)table[slot], slots = slot + 1;
  WRAPPED(SAVE, copy)
  for (size_t slot = 0; slot < slots; ++slot) {
    const function wrapper = wrapper_of(copy, slot);
    patched[slot] = wrapper ? wrapper : table[slot];
  }
  if (!overwrite(object, table, patched, slots * sizeof *patched)) {
    give_up(object, "its table of functions cannot be changed");
  }
}
