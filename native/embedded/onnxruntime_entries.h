// What the wrappers in preload/onnxruntime.c call. This header is plain C. The runtime's own types,
// such as OrtSession and OrtStatus, are all `void` here.
#pragma once

#include <stddef.h>
#include <stdint.h>

// The functions of ONNX Runtime that the C++ half calls on a wrapper's behalf.
typedef void* opscope_ort_run(void* session, const void* options, const char* const* input_names,
                              const void* const* inputs, size_t input_count,
                              const char* const* output_names, size_t output_count, void** outputs);
typedef void* opscope_ort_run_with_binding(void* session, const void* options, const void* binding);
typedef void opscope_ort_callback(void* data, void** outputs, size_t output_count, void* status);
typedef void* opscope_ort_run_async(void* session, const void* options,
                                    const char* const* input_names, const void* const* inputs,
                                    size_t input_count, const char* const* output_names,
                                    size_t output_count, void** outputs,
                                    opscope_ort_callback* callback, void* data);
typedef void opscope_ort_release(void* object);

// A session that the runtime has just made.
struct opscope_ort_session {
  const void* api_base;  // What its library's OrtGetApiBase returns.
  void* session;
  const void* options;  // May be null.
  const char* path;     // Null if the model was given as bytes.
  const void* bytes;
  size_t size;
  uint64_t load_ns;
};

// The API cannot be asked for most of a session's options, nor for a binding's inputs. So the
// wrappers report each change. The comments name the change's `value`.
enum opscope_ort_change {
  kOrtOptionsCloned,     // The original.
  kOrtExecutionModeSet,  // An ExecutionMode.
  kOrtArenaSet,          // Whether it is on.
  kOrtOptimizationSet,   // A GraphOptimizationLevel.
  kOrtThreadsSet,        // Their number.
  kOrtGlobalPoolChosen,
  kOrtOptionsReleased,
  kOrtBindingCreated,  // Its session.
  kOrtBoundInputsCleared,
  kOrtBindingReleased,
};

struct opscope_onnxruntime_entries {
  void (*created)(const struct opscope_ort_session* created);
  void (*changed)(enum opscope_ort_change change, const void* object, intptr_t value);
  void (*bound)(const void* binding, const char* name, const void* input);

  // Each of these calls `own` exactly once, and returns what that returns.
  void* (*run)(opscope_ort_run* own, void* session, const void* options,
               const char* const* input_names, const void* const* inputs, size_t input_count,
               const char* const* output_names, size_t output_count, void** outputs);
  void* (*run_with_binding)(opscope_ort_run_with_binding* own, void* session, const void* options,
                            const void* binding);
  void* (*run_async)(opscope_ort_run_async* own, void* session, const void* options,
                     const char* const* input_names, const void* const* inputs, size_t input_count,
                     const char* const* output_names, size_t output_count, void** outputs,
                     opscope_ort_callback* callback, void* data);
  void (*release_session)(opscope_ort_release* own, void* session);
};
