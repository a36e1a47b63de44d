// Describes the calls of one session's kernels: their tensors, and the attributes that decide how
// much work they do. It does that for each kernel's first call, and in a described run (see
// recorder/described_runs.h). It never changes once it is made, so any thread may use it.
#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "onnxruntime/layout.h"
#include "recorder/recorder.h"

namespace opscope::onnxruntime {

class Describer {
 public:
  struct Call {
    Address info;  // The kernel's OrtKernelInfo.
    void* context;
    OperatorId op;
  };

  // `ops` has each kernel's id, and `results` has the names of the model's outputs. Make it before
  // the session's first run.
  Describer(const Layout& layout, const std::vector<Kernel>& kernels,
            const std::vector<OperatorId>& ops, const std::vector<std::string>& results);

  // Call the first before Compute, and the other two after it.
  void note_first_start(Recorder& recorder, const Call& call) const noexcept;
  void note_first_end(Recorder& recorder, const Call& call) const noexcept;
  void add_to(Run& run, const Call& call) const noexcept;

 private:
  struct Node {
    std::string op_type;
    std::vector<Attribute> attributes;
  };

  std::vector<TensorDescription> inputs_of(const Call& call) const;
  std::vector<TensorDescription> outputs_of(const Call& call) const;
  std::vector<Attribute> attributes_of(const Call& call) const;

  const CApi api_;
  const size_t value_starts_;
  const std::unordered_set<std::string> results_;
  std::unordered_set<OperatorId> result_writers_;
  std::unordered_map<OperatorId, Node> nodes_;  // Only those whose attributes matter.
  // What the arena held before any run, which is the weights. It is kAbsent if there is no arena,
  // or if several providers have one each.
  uint64_t idle_arena_bytes_ = kAbsent;
};

}  // namespace opscope::onnxruntime
