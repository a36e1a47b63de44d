// Follows XNNPACK's partitions, and so learns when a TFLite interpreter comes and goes. A
// TfliteModel lives for as long as one of its interpreter's partitions does.
#include <pthread.h>

#include <algorithm>
#include <mutex>
#include <stdexcept>

#include "embedded/runtimes.h"
#include "embedded/tflite_entries.h"
#include "embedded/tflite_model.h"

namespace opscope::embedded {
namespace {

using tflite::Context;

struct KnownSubgraph {
  const Context* context;
  size_t partitions;
  std::shared_ptr<TfliteModel> model;
};

// No run takes this lock, and nothing takes another lock while it holds this one.
std::mutex mutex;

// It is never destroyed, because a program may free its interpreters while it exits.
auto& known = *[] {
  const auto lock = [] { mutex.lock(); };
  const auto unlock = [] { mutex.unlock(); };
  pthread_atfork(lock, unlock, unlock);
  return new std::vector<KnownSubgraph>;
}();

auto find(const Context* context) {
  return std::find_if(known.begin(), known.end(),
                      [&](const KnownSubgraph& each) { return each.context == context; });
}

bool count_another_partition(const Context* context) {
  const std::lock_guard lock(mutex);
  const auto found = find(context);
  return found != known.end() && ++found->partitions;
}

std::shared_ptr<TfliteModel> model_taking(const Context* context, const InterpreterKey& key) {
  const std::lock_guard lock(mutex);
  for (const KnownSubgraph& each : known) {
    if (each.model->takes(context, key)) return each.model;
  }
  return nullptr;
}

void partition_begins(void* given, const void* parameters, const void* library) noexcept try {
  Context* const context = static_cast<Context*>(given);
  if (count_another_partition(context)) return;
  if (context->profiler) throw std::runtime_error("its interpreter has a profiler of its own");
  const InterpreterKey key = key_of(context, parameters);
  std::shared_ptr<TfliteModel> model = model_taking(context, key);
  if (!model) model = std::make_shared<TfliteModel>(key, library);
  {
    const std::lock_guard lock(mutex);
    known.push_back({context, 1, model});
  }
  model->enter(context);
} catch (const std::bad_alloc&) {
  warn("a TFLite model is not recorded, as there is not enough memory");
} catch (const std::exception& error) {
  warn(std::string("a TFLite model is not recorded, as ") + error.what());
}

void partition_ends(void* given) noexcept {
  Context* const context = static_cast<Context*>(given);
  std::shared_ptr<TfliteModel> model;  // If this is the last, it is freed outside the lock.
  const std::lock_guard lock(mutex);
  const auto found = find(context);
  if (found == known.end() || --found->partitions) return;
  model = std::move(found->model);
  known.erase(found);
  // The subgraph may live on without XNNPACK, and must not call a hook that is gone.
  if (tflite::Subgraph* const subgraph = tflite::Subgraph::of(context)) subgraph->disarm();
}

}  // namespace

const opscope_tflite_entries tflite_entries = {partition_begins, partition_ends};

}  // namespace opscope::embedded
