#include "onnxruntime/hook.h"

#include <new>
#include <stdexcept>

#include "onnxruntime/c_api.h"
#include "onnxruntime/copied_options.h"
#include "onnxruntime/shadow.h"

namespace opscope::onnxruntime {
namespace {

[[gnu::cold, gnu::noinline]] void note_first_call(const void* kernel,
                                                  const void* context) noexcept {
  const Shadow& shadow = Shadow::of(kernel);
  Label& label = shadow.label_of(kernel);
  const OperatorId op = label.get() & ~kUnseen;
  try {
    shadow.recorder->first_seen(op, describe_inputs(shadow.c_api, shadow.info_of(kernel), context));
  } catch (const std::bad_alloc&) {
    shadow.recorder->note_fault("there was not enough memory to describe an operator");
  }
  label.set(op);
}

// Calls the kernel's original Compute, and passes its start and end times to `record`. This is done
// in a destructor, so that a kernel that throws is recorded too.
template <Ticks (*read)(), class Record>
Status timed(const Shadow& shadow, void* kernel, void* context, Record record) {
  const struct Stopwatch {
    Record record;
    Ticks start;
    ~Stopwatch() { record(start, read()); }
  } stopwatch{record, read()};
  return shadow.compute(kernel, context);
}

OperatorId operator_of(const Shadow& shadow, const void* kernel, const void* context) noexcept {
  const OperatorId label = shadow.label_of(kernel).get();
  if (label & kUnseen) note_first_call(kernel, context);
  return label & ~kUnseen;
}

// For a kernel that runs on one of the runtime's own threads, under ORT_PARALLEL or run_async. Such
// a thread has no current run, so the run is found by its key.
[[gnu::noinline]] Status compute_by_key(void* kernel, void* context) {
  const Shadow& shadow = Shadow::of(kernel);
  Recorder& recorder = *shadow.recorder;
  if (!recorder.has_keyed_runs()) return shadow.compute(kernel, context);
  const auto key =
      key_of_options(*reinterpret_cast<const Address*>(address_of(context) + shadow.run_key));
  const OperatorId op = operator_of(shadow, kernel, context);
  recorder.reach_by_key(key, op);
  return timed<now>(shadow, kernel, context, [&recorder, key, op](Ticks start, Ticks end) {
    recorder.add_by_key(key, op, start, end);
  });
}

// Times one kernel, and adds the event to `run`; see Run::add in recorder/run.h.
template <Ticks (*read)()>
Status compute_in(Run* run, void* kernel, void* context) {
  const Shadow& shadow = Shadow::of(kernel);
  const OperatorId op = operator_of(shadow, kernel, context);
  run->reach(op);
  return timed<read>(shadow, kernel, context,
                     [run, op](Ticks start, Ticks end) { run->add(op, start, end); });
}

// The general replacement for a kernel's Compute. It works on any thread and with any clock.
[[gnu::noinline]] Status compute_on_any_thread(void* kernel, void* context) {
  const Shadow& shadow = Shadow::of(kernel);
  const ThreadRuns& threads = shadow.recorder->threads();
  if (Run* const run = threads.timed()) return compute_in<now>(run, kernel, context);
  return threads.has_run() ? shadow.compute(kernel, context) : compute_by_key(kernel, context);
}

// The fast path, which replaces Compute when the clock is the CPU's counter. It reads the counter
// directly, because checking which clock to use would be a cache miss after a large kernel.
Status compute_by_counter(void* kernel, void* context) {
  Run* const run = Shadow::of(kernel).recorder->threads().of_lead();
  if (!run) return compute_on_any_thread(kernel, context);
  return compute_in<detail::read_counter>(run, kernel, context);
}

}  // namespace

ModelSize size_of(const std::vector<Kernel>& kernels) {
  ModelSize size{kernels.size(), 0, 0, kernels.size(), false};
  for (const Kernel& kernel : kernels) {
    const OperatorDescription& node = kernel.description;
    size.text_bytes += node.name.size() + node.op_type.size() + node.placement.size() + 3 +
                       kernel.input_text_bytes;
    if (node.parent == kNoOperator) {
      ++size.least_events;
    } else if (kernels[node.parent].description.op_type != "If") {
      size.has_loops = true;
    }
  }
  return size;
}

void attach(const Layout& layout, const std::vector<Kernel>& kernels,
            const std::shared_ptr<Recorder>& recorder) {
  const auto shadows = Shadow::make_all(
      layout, kernels, clock_is_counter() ? compute_by_counter : compute_on_any_thread);
  std::vector<OperatorId> ops;
  recorder->expect(size_of(kernels));
  for (size_t i = 0; i < kernels.size(); ++i) {
    OperatorDescription description = kernels[i].description;
    if (description.parent != kNoOperator) description.parent = ops[description.parent];
    ops.push_back(recorder->add_operator(description));
    if (ops.back() == kNoOperator) throw std::runtime_error(recorder->fault());
    shadows[i]->label_of(reinterpret_cast<void*>(kernels[i].object)).set(ops.back() | kUnseen);
    if (!shadows[i]->recorder) shadows[i]->record_to(recorder);
  }
  Shadow::install(kernels, shadows);
}

Bypass::Bypass(const std::vector<Kernel>& hooked) {
  for (const Kernel& kernel : hooked) {
    shadows_.emplace_back(kernel.object, &Shadow::of(reinterpret_cast<void*>(kernel.object)));
  }
  for (const auto& [kernel, shadow] : shadows_) shadow->set_in_place(kernel, false);
}

Bypass::~Bypass() {
  for (const auto& [kernel, shadow] : shadows_) shadow->set_in_place(kernel, true);
}

void detach(const std::vector<Kernel>& kernels) {
  for (const Kernel& kernel : kernels) Shadow::remove(reinterpret_cast<void*>(kernel.object));
}

}  // namespace opscope::onnxruntime
