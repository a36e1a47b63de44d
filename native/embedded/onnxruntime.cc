// The entries that the wrappers of ONNX Runtime's C API call (preload/onnxruntime.c). They follow
// the program's sessions, options and bindings. A session that was not made through that API, such
// as one of the runtime's Python package, is unknown here, and its calls are only forwarded.
#include <exception>
#include <map>
#include <string>
#include <vector>

#include "embedded/object_map.h"
#include "embedded/onnxruntime_session.h"
#include "embedded/runtimes.h"

namespace opscope::embedded {
namespace {

// An OrtIoBinding.
struct Binding {
  const void* session;
  // By the input's number. An entry is kept when the input is unbound, so that binding it again
  // allocates nothing.
  struct Input {
    bool has_shape = false;
    std::vector<intptr_t> shape;
  };
  std::map<uint64_t, Input> inputs;
};

// Addresses are unique in the process, so these serve all copies of the runtime.
ObjectMap<OrtSession> sessions;
ObjectMap<OrtOptions> all_options;
ObjectMap<Binding> bindings;

void warn_of_no_memory() noexcept {
  warn("ONNX Runtime is recorded in part, as there is not enough memory");
}

OrtOptions known_options(const void* options) {
  const OrtOptions* const known = all_options.find(options);
  return known ? *known : OrtOptions{};
}

OrtOptions& options_to_change(const void* options) {
  OrtOptions* const known = all_options.find(options);
  return known ? *known : all_options.put(options, std::make_unique<OrtOptions>());
}

void created(const opscope_ort_session* created) noexcept try {
  try {
    auto session = OrtSession::start(*created, known_options(created->options));
    if (session) sessions.put(created->session, std::move(session));
  } catch (const std::runtime_error& error) {
    warn(std::string("a session of onnxruntime is not recorded, as ") + error.what());
  }
} catch (const std::exception&) {
  warn_of_no_memory();
}

void changed(opscope_ort_change change, const void* object, intptr_t value) noexcept try {
  const auto other = reinterpret_cast<const void*>(value);
  if (!object) return;
  switch (change) {
    case kOrtOptionsCloned:
      options_to_change(object) = known_options(other);
      break;
    case kOrtExecutionModeSet:
      options_to_change(object).is_parallel = value;
      break;
    case kOrtArenaSet:
      options_to_change(object).has_arena = value;
      break;
    case kOrtOptimizationSet:
      options_to_change(object).optimization = value;
      break;
    case kOrtThreadsSet:
      options_to_change(object).threads = value;
      break;
    case kOrtGlobalPoolChosen:
      options_to_change(object).has_global_pool = true;
      break;
    case kOrtOptionsReleased:
      all_options.take(object);
      break;
    case kOrtBindingCreated:
      bindings.put(object, std::make_unique<Binding>(Binding{other, {}}));
      break;
    case kOrtBoundInputsCleared:
      if (Binding* const binding = bindings.find(object)) {
        for (auto& [number, input] : binding->inputs) input.has_shape = false;
      }
      break;
    case kOrtBindingReleased:
      bindings.take(object);
      break;
  }
} catch (const std::exception&) {
  warn_of_no_memory();
}

void bound(const void* object, const char* name, const void* value) noexcept try {
  Binding* const binding = bindings.find(object);
  const OrtSession* const session = binding ? sessions.find(binding->session) : nullptr;
  if (!session) return;
  session->with_shape(name, value, [&](uint64_t number, const intptr_t* shape, size_t rank) {
    Binding::Input& input = binding->inputs[number];
    input.shape.assign(shape, shape + rank);
    input.has_shape = true;
  });
} catch (const std::exception&) {
  warn_of_no_memory();
}

Run* begin(OrtSession& session, const void* options, const char* const* names,
           const void* const* inputs, size_t count) noexcept {
  Run* const run = session.begin(options);
  for (size_t at = 0; run && names && inputs && at < count; ++at) {
    session.with_shape(names[at], inputs[at], [run](auto... shape) { run->add_input(shape...); });
  }
  return run;
}

void* run(opscope_ort_run* own, void* object, const void* options, const char* const* input_names,
          const void* const* inputs, size_t input_count, const char* const* output_names,
          size_t output_count, void** outputs) noexcept {
  const auto execute = [&](const void* with) {
    return own(object, with, input_names, inputs, input_count, output_names, output_count, outputs);
  };
  OrtSession* const session = sessions.find(object);
  if (!session) return execute(options);
  return session->record(begin(*session, options, input_names, inputs, input_count), options,
                         execute);
}

void* run_with_binding(opscope_ort_run_with_binding* own, void* object, const void* options,
                       const void* bound_values) noexcept {
  const auto execute = [&](const void* with) { return own(object, with, bound_values); };
  OrtSession* const session = sessions.find(object);
  if (!session) return execute(options);
  Run* const run = session->begin(options);
  if (const Binding* const binding = bindings.find(bound_values); binding && run) {
    for (const auto& [number, input] : binding->inputs) {
      if (input.has_shape) run->add_input(number, input.shape.data(), input.shape.size());
    }
  }
  return session->record(run, options, execute);
}

// The run ends first, because the program may release the session as soon as it is called back.
void on_finished(void* data, void** outputs, size_t output_count, void* status) {
  std::unique_ptr<OrtSession::Pending> pending(static_cast<OrtSession::Pending*>(data));
  opscope_ort_callback* const callback = pending->callback;
  void* const callback_data = pending->callback_data;
  OrtSession& session = pending->session;
  session.finish(std::move(pending), status);
  callback(callback_data, outputs, output_count, status);
}

void* run_async(opscope_ort_run_async* own, void* object, const void* options,
                const char* const* input_names, const void* const* inputs, size_t input_count,
                const char* const* output_names, size_t output_count, void** outputs,
                opscope_ort_callback* callback, void* data) noexcept {
  const auto execute = [&](const void* with, opscope_ort_callback* finished, void* its_data) {
    return own(object, with, input_names, inputs, input_count, output_names, output_count, outputs,
               finished, its_data);
  };
  OrtSession* const session = callback ? sessions.find(object) : nullptr;
  if (!session) return execute(options, callback, data);
  Run* const run = begin(*session, options, input_names, inputs, input_count);
  OrtSession::Pending* const pending = session->start_elsewhere(run, options).release();
  if (!pending) return execute(options, callback, data);
  const void* const keyed_options = pending->options;
  pending->callback_data = data;
  pending->callback = callback;
  void* const status = execute(keyed_options, on_finished, pending);
  // The runtime does not call back for a run that it has refused.
  if (status) session->finish(std::unique_ptr<OrtSession::Pending>(pending), status);
  return status;
}

// The session is forgotten first, because another thread may get its address at once. Its recording
// ends last, because the runtime waits for the session's threads, which may be ending a run.
void release_session(opscope_ort_release* own, void* object) noexcept {
  const std::unique_ptr<OrtSession> session = sessions.take(object);
  own(object);
}

}  // namespace

const opscope_onnxruntime_entries onnxruntime_entries = {
    created, changed, bound, run, run_with_binding, run_async, release_session};

}  // namespace opscope::embedded
