// The recording of one session of ONNX Runtime's C API. In a program that records from Python,
// src/opscope/_backends/onnxruntime/attachment.py does this job.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "embedded/capture.h"
#include "embedded/onnxruntime_entries.h"
#include "onnxruntime/c_api.h"

namespace opscope::embedded {

// What the program has set in an OrtSessionOptions. The defaults are the runtime's.
struct OrtOptions {
  bool is_parallel = false, has_arena = true, has_global_pool = false;
  intptr_t threads = 0, optimization = 99;
};

class OrtSession {
 public:
  // Hooks the session's kernels, if the self-check passes. Returns null, after a warning, if not
  // even whole runs can be recorded. Throws if the runtime cannot describe the session.
  static std::unique_ptr<OrtSession> start(const opscope_ort_session& created,
                                           const OrtOptions& options);
  ~OrtSession();

  // Calls `use(number, shape, rank)`, as for Run::add_input, if `value` is a tensor and the model
  // has an input of this name.
  template <class Use>
  void with_shape(const char* name, const void* value, Use use) const {
    const auto number = name ? input_numbers_.find(name) : input_numbers_.end();
    onnxruntime::ShapeRoom room;
    if (number == input_numbers_.end()) return;
    if (const auto shape = api_.shape_of(value, room))
      use(number->second, shape->sizes, shape->rank);
  }

  // Begins a run with these OrtRunOptions, which may be null. Returns null if the run is not
  // recorded. The caller adds the inputs, and then calls one of the next two methods.
  Run* begin(const void* options) noexcept;

  // Records `execute(options)`, which blocks, and returns the OrtStatus that it returns.
  template <class Execute>
  void* record(Run* run, const void* options, Execute execute) noexcept {
    if (is_parallel_) {
      std::unique_ptr<Pending> pending = start_elsewhere(run, options);
      void* const status = execute(pending ? pending->options : options);
      if (pending) finish(std::move(pending), status);
      return status;
    }
    if (run) run->start();
    const ThreadRuns::Entry entry = capture_->recorder()->enter(run);
    void* const status = execute(options);
    capture_->recorder()->leave(entry);
    end(run, status);
    return status;
  }

  // A run that executes on the runtime's threads. They find the run by its OrtRunOptions.
  struct Pending {
    ~Pending();
    OrtSession& session;
    Run* run = nullptr;
    const void* options = nullptr;  // To give to the runtime: the program's, or `own_options`.
    void* own_options = nullptr;
    // The program's, for RunAsync. Storing it hands the run over to the thread that calls back.
    // The runtime's queue does that too, but ThreadSanitizer cannot see inside the runtime.
    std::atomic<opscope_ort_callback*> callback{nullptr};
    void* callback_data = nullptr;
  };
  // Starts the run. Returns null if it is not recorded.
  std::unique_ptr<Pending> start_elsewhere(Run* run, const void* options) noexcept;
  void finish(std::unique_ptr<Pending> pending, void* status) noexcept;

 private:
  explicit OrtSession(const onnxruntime::CApi& api) : api_(api) {}
  std::shared_ptr<Recorder> hook(const opscope_ort_session& created, const Allocate& allocate);
  void end(Run* run, void* status) noexcept;

  const onnxruntime::CApi api_;
  std::unique_ptr<Capture> capture_;
  bool is_parallel_ = false;
  std::unordered_map<std::string_view, uint64_t> input_numbers_;
  std::vector<std::string> input_names_;  // Holds the keys of `input_numbers_`.
  size_t run_key_target_ = 0;             // See Layout. It is 0 if the kernels are not hooked.
  std::array<std::atomic<Pending*>, 16> spare_{};
};

}  // namespace opscope::embedded
