// The self-check: learn XNNPACK's layout on one canary, then prove the real hook on another. From
// Python, src/opscope/_backends/tflite/canaries.py does this job.
#include <algorithm>
#include <stdexcept>

#include "embedded/child_check.h"
#include "embedded/runtimes.h"
#include "embedded/tflite_canary.h"
#include "reader/own_snapshots.h"
#include "tflite/xnnpack_entry.h"

namespace opscope::embedded {
namespace {

using namespace tflite;

struct Canary {
  explicit Canary(const loaded_object& library) {
    expect_partitions(&hook);
    infer = load_canary(library);
    expect_partitions(nullptr);
    if (!hook.library()) throw std::runtime_error("XNNPACK took no part of the canary");
  }

  void run() {
    Run* const run = recorder->begin();
    if (run) run->start();
    const ThreadRuns::Entry entry = recorder->enter(run);
    const std::vector<float> y = infer(7, 2);
    recorder->leave(entry);
    recorder->end(run, now());
    if (std::count(y.begin(), y.end(), 1) != std::ptrdiff_t(y.size())) {
      throw std::runtime_error("the canary's outputs were wrong");
    }
  }

  // The type of each event's operator, in the order of their ends.
  std::string events() const {
    const std::vector<std::string> operators = recorder->operator_descriptions();
    std::vector<Snapshot> snapshots = own_snapshots(*recorder);
    std::string types;
    for (const int64_t op : snapshots.at(0).columns["event.operator"]) {
      const std::string& fields = operators.at(op);
      const size_t type = fields.find(kFieldSeparator) + 1;
      types += fields.substr(type, fields.find(kFieldSeparator, type) - type) + ' ';
    }
    return types;
  }

  Hook hook;
  std::shared_ptr<Recorder> recorder = std::make_shared<Recorder>(estimate_size(8, true), 32, 1);
  RunCanary infer;
};

XnnpackLayout learn(const loaded_object& library) {
  Canary canary(library);
  canary.hook.start_learning(canary.recorder);
  canary.run();
  XnnpackLayout layout = canary.hook.learnt_layout();
  layout.value_size = 0;  // Only a resized canary could prove the offsets of XNNPACK's values.
  return layout;
}

}  // namespace

std::string check_tflite(const loaded_object& library, const std::string& level) {
  watch_xnnpack_in(library.path);
  std::optional<XnnpackLayout> layout;
  if (level == "native") layout = learn(library);
  Canary canary(library);
  canary.hook.start(canary.recorder, layout ? &*layout : nullptr);
  canary.run();  // The hook learns the partition's operators from this run.
  canary.recorder->pause();
  canary.run();  // In this run, XNNPACK's timestamps are off.
  canary.recorder->resume();
  canary.run();  // This run is timed in the same way as all later runs.
  if (const char* fault = canary.recorder->fault()) throw std::runtime_error(fault);
  const std::string one_run = "SUB MUL MAXIMUM DIV TfLiteXNNPackDelegate FLOOR_MOD ";
  if (const std::string events = canary.events(); events != one_run + one_run) {
    throw std::runtime_error("the canary's events were: " + events);
  }
  return layout ? bytes_of(*layout) : "";
}

}  // namespace opscope::embedded
