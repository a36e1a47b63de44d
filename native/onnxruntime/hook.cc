#include "onnxruntime/hook.h"

#include <stdexcept>

#include "onnxruntime/copied_options.h"
#include "onnxruntime/describer.h"
#include "onnxruntime/shadow.h"

namespace opscope::onnxruntime {
namespace {

// Calls a function at the end of its scope, also if a kernel throws.
template <class Function>
struct Finally {
  explicit Finally(Function function) : function(function) {}
  ~Finally() { function(); }
  Function function;
};

// Calls the kernel's original Compute, and passes its start and end times to `record`.
template <Ticks (*read)(), class Record>
Status timed(const Shadow& shadow, void* kernel, void* context, Record record) {
  const Finally stop([record, start = read()] { record(start, read()); });
  return shadow.compute(kernel, context);
}

// Times a call that is also described, because it is the kernel's first or its run is a described
// run. `with_run(describe)` calls `describe(run)` if the run is known. The time that the
// description takes is outside the operator's.
template <class Record, class WithRun>
Status described(const Shadow& shadow, void* kernel, void* context, Record record,
                 WithRun with_run) {
  Label& label = shadow.label_of(kernel);
  const Describer::Call call{shadow.info_of(kernel), context, label.get() & ~kUnseen};
  const bool is_first = label.get() & kUnseen;
  if (is_first) shadow.describer->note_first_start(*shadow.recorder, call);
  label.set(call.op);
  const Finally describe([&] {
    if (is_first) shadow.describer->note_first_end(*shadow.recorder, call);
    with_run([&](Run& run) { shadow.describer->add_to(run, call); });
  });
  return timed<now>(shadow, kernel, context, record);
}

[[gnu::cold, gnu::noinline]] Status compute_described(Run* run, void* kernel, void* context) {
  const Shadow& shadow = Shadow::of(kernel);
  const OperatorId op = shadow.label_of(kernel).get() & ~kUnseen;
  run->reach(op);
  return described(
      shadow, kernel, context, [run, op](Ticks start, Ticks end) { run->add(op, start, end); },
      [run](auto describe) { describe(*run); });
}

// For a kernel that runs on one of the runtime's own threads, under ORT_PARALLEL or run_async. Such
// a thread has no current run, so the run is found by its key.
[[gnu::noinline]] Status compute_by_key(void* kernel, void* context) {
  const Shadow& shadow = Shadow::of(kernel);
  Recorder& recorder = *shadow.recorder;
  if (!recorder.has_keyed_runs()) return shadow.compute(kernel, context);
  const auto key =
      key_of_options(*reinterpret_cast<const Address*>(address_of(context) + shadow.run_key));
  const OperatorId label = shadow.label_of(kernel).get(), op = label & ~kUnseen;
  const bool is_described = recorder.reach_by_key(key, op);
  const auto record = [&recorder, key, op](Ticks start, Ticks end) {
    recorder.add_by_key(key, op, start, end);
  };
  if (!is_described && label == op) return timed<now>(shadow, kernel, context, record);
  return described(shadow, kernel, context, record,
                   [&](auto describe) { recorder.describe_by_key(key, describe); });
}

// Times one kernel, and adds the event to `run`; see Run::add in recorder/run.h.
template <Ticks (*read)()>
Status compute_in(Run* run, void* kernel, void* context) {
  const Shadow& shadow = Shadow::of(kernel);
  const OperatorId op = shadow.label_of(kernel).get();
  if (op & kUnseen || run->is_described()) return compute_described(run, kernel, context);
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
    size.text_bytes +=
        node.name.size() + node.op_type.size() + node.placement.size() + 3 + kernel.call_text_bytes;
    for (const std::string& source : node.sources) size.text_bytes += source.size() + 1;
    if (node.parent == kNoOperator) {
      ++size.least_events;
    } else if (kernels[node.parent].description.op_type != "If") {
      size.has_loops = true;
    }
  }
  return size;
}

void attach(const Layout& layout, const std::vector<Kernel>& kernels,
            const std::shared_ptr<Recorder>& recorder, const std::vector<std::string>& results) {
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
  const auto describer = std::make_shared<const Describer>(layout, kernels, ops, results);
  for (const auto& shadow : shadows) shadow->describer = describer;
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
