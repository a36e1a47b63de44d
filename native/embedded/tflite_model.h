// Records one TFLite interpreter inside another library. No call of the runtime's API is seen, so a
// run lasts from the start of a subgraph's first node to the end of its last.
#pragma once

#include <atomic>
#include <memory>
#include <utility>
#include <vector>

#include "embedded/capture.h"
#include "embedded/tflite_outline.h"
#include "tflite/hook.h"

namespace opscope::embedded {

// What the subgraphs of one interpreter have in common: the delegate, and the CPU's context.
using InterpreterKey = std::pair<const void*, const void*>;
// The arguments are those of a partition's `init`.
InterpreterKey key_of(tflite::Context* context, const void* parameters);

// Only one thread at a time may use a TfliteModel, as is true of its interpreter.
class TfliteModel final : tflite::RunFinder {
 public:
  // Throws std::runtime_error if the library fails its self-check at every level.
  TfliteModel(const InterpreterKey& key, const void* library);
  ~TfliteModel();

  // Whether this subgraph belongs to the model. Any thread may ask.
  bool takes(const tflite::Context* context, const InterpreterKey& key) const;
  // Hooks a subgraph, from the `init` of its first partition. Throws std::exception.
  void enter(tflite::Context* context);

 private:
  struct Part {
    const tflite::Context* context;
    Outline outline;
    std::vector<uint64_t> input_numbers;  // The recorder's, for each of the outline's inputs.
  };

  tflite::Status call(tflite::Subgraph& subgraph, const tflite::KernelCall& call) override;
  const Part* part_of(const tflite::Context* context) const;
  SessionInfo session_info() const;
  void start_capture() noexcept;
  void begin_run(const tflite::Context* context) noexcept;
  void end_run(const char* error) noexcept;

  const InterpreterKey key_;
  const void* const library_;
  const bool has_self_check_;
  tflite::Hook hook_;
  std::vector<Part> parts_;  // In the order of the hook's subgraphs.
  std::vector<std::pair<std::string, std::vector<int>>> declared_inputs_;
  // The capture starts at the first run, when all subgraphs are known.
  std::atomic<bool> has_run_{false};
  std::unique_ptr<Capture> capture_;
  Run* run_ = nullptr;
  Ticks last_end_ = 0;  // Of the run's latest node.
  bool is_in_node_ = false;
};

}  // namespace opscope::embedded
