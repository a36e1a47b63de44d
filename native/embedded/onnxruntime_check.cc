// The self-check of an ONNX Runtime library, through its C API. It learns the layout on two
// canaries, and then proves the real hook on one of them. It takes the same steps as
// src/opscope/_backends/onnxruntime/canaries.py, but runs only in the checker.
#include <array>
#include <stdexcept>

#include "embedded/canaries.h"
#include "embedded/child_check.h"
#include "embedded/runtimes.h"
#include "onnxruntime/api_table.h"
#include "onnxruntime/canary.h"
#include "onnxruntime/hook.h"
#include "onnxruntime/probe.h"

namespace opscope::embedded {

using namespace onnxruntime;

namespace {

constexpr int kFatalOnly = 4, kNoOptimization = 0, kFloat = 1, kBool = 9;

// The checker exits after the check, so most of the runtime's objects are never released. That
// also gives the canaries of another attempt new addresses.
class Check {
 public:
  explicit Check(const CApi& c_api) : c_api_(c_api), api_(c_api.functions) {
    env_ = make(kCreateEnv, kFatalOnly, "opscope");
    require(api_, kDisableTelemetryEvents, env_);
    options_ = make(kCreateSessionOptions);
    require(api_, kSetSessionGraphOptimizationLevel, options_, kNoOptimization);
    require(api_, kSetIntraOpNumThreads, options_, 1);
    require(api_, kDisableCpuMemArena, options_);
    run_options_ = make(kCreateRunOptions);
    memory_ = make(kCreateCpuMemoryInfo, 0, 0);
  }

  Layout proven_layout() const {
    void* const canary = make_canary();
    Layout layout = learn(make_canary(), canary);
    const auto recorder = std::make_shared<Recorder>(estimate_size(8, true), 32, 1);
    attach(layout, find_kernels(layout, address_of(canary)), recorder, {});
    for (const bool flag : {true, false}) {
      Run* const recorded = recorder->begin();
      if (!recorded) throw std::bad_alloc();
      recorded->start();
      // The second run is found by its key, as on the runtime's own threads.
      if (!flag) recorder->set_key(recorded, run_key(layout, address_of(run_options_)));
      const ThreadRuns::Entry entry = recorder->enter(recorded);
      run(canary, flag);
      recorder->leave(entry);
      recorder->end(recorded, now());
    }
    judge_canary(*recorder, layout);
    invoke<void>(api_, kReleaseSession, canary);
    if (recorder.use_count() != 1)
      throw std::runtime_error("hooks were left after the canary's end");
    return layout;
  }

 private:
  template <class... Arguments>
  void* make(Slot slot, Arguments... arguments) const {
    void* made = nullptr;
    require(api_, slot, arguments..., &made);
    return made;
  }

  void* make_canary() const {
    const std::string_view model = onnxruntime_canary();
    return make(kCreateSessionFromArray, env_, model.data(), model.size(), options_);
  }

  Layout learn(void* first, void* second) const {
    Layout layout = learn_layout(address_of(first), address_of(second));
    layout.c_api = c_api_;
    const std::vector<Kernel> kernels = find_kernels(layout, address_of(first));
    start_probe(layout, kernels);
    run(first, true);
    return finish_probe(layout, kernels, address_of(run_options_));
  }

  // y = |x| if `flag`, else -|x|.
  void run(void* canary, bool flag) const {
    using Values = std::array<float, 3>;
    Values x{1, -2, 3}, y{};
    const int64_t shape[] = {3};
    const auto tensor = [&](auto& data, size_t rank, int type) {
      return make(kCreateTensorWithDataAsOrtValue, memory_, &data, sizeof data, shape, rank, type);
    };
    const char* const input_names[] = {"x", "flag"};
    const char* const output_name = "y";
    const void* const inputs[] = {tensor(x, 1, kFloat), tensor(flag, 0, kBool)};
    void* output = tensor(y, 1, kFloat);
    require(api_, kRun, canary, run_options_, input_names, inputs, std::size(inputs), &output_name,
            size_t{1}, &output);
    if (y != (flag ? Values{1, 2, 3} : Values{-1, -2, -3})) {
      throw std::runtime_error("the canary's outputs were wrong");
    }
  }

  const CApi c_api_;
  const Address api_;
  void *env_, *options_, *run_options_, *memory_;
};

}  // namespace

std::string check_onnxruntime(const loaded_object& library, const std::string& /*level*/) {
  const auto get_api_base =
      reinterpret_cast<const ApiBase* (*)()>(own_address(&library, "OrtGetApiBase"));
  if (!get_api_base) throw std::runtime_error("the library has no OrtGetApiBase");
  Layout layout = Check(c_api_of(*get_api_base())).proven_layout();
  layout.c_api = {};  // It is an address in this process.
  return bytes_of(layout);
}

}  // namespace opscope::embedded
