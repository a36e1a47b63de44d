// The hook for TFLite. It gets access to an interpreter's subgraphs by acting as a delegate that
// claims no node, or from inside XNNPACK's delegate. It creates a Subgraph (subgraph.h) for each of
// them, which does the timing.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "tflite/subgraph.h"

namespace opscope::tflite {

// A Hook serves one interpreter, and must exist for as long as that interpreter may run.
class Hook {
 public:
  Hook();
  Hook(const Hook&) = delete;

  // Give the interpreter these two delegates, one before and one after the application's own
  // delegates. If the application has no delegates, give it only the second. The runtime applies
  // its default delegate, XNNPACK, after all of them.
  Address delegate_before() { return address_of(&before_); }
  Address delegate_after() { return address_of(&after_); }

  // For an interpreter that cannot be given those delegates. Call this from the `init` of each of
  // XNNPACK's partitions, before XNNPACK's own. So a subgraph with no partition is not seen.
  // `library` is a number that tells this copy of XNNPACK from the others in the process.
  // The hook keeps to the first interpreter that it enters, because another one may outlive it.
  void enter(Context* context, size_t library) noexcept;
  size_t library() const { return library_; }
  void find_runs_with(RunFinder* finder) { capture_.finder = finder; }

  // The number of nodes in the model. It is known once the interpreter has been created.
  size_t node_count() const { return names_.size(); }
  size_t subgraph_count() const { return subgraphs_.size(); }

  // These three throw std::runtime_error if something has gone wrong so far.
  // If `layout` is null, XNNPACK's operators are timed from XNNPACK's public reports.
  void start(std::shared_ptr<Recorder> recorder, const XnnpackLayout* layout);
  void start_learning(std::shared_ptr<Recorder> recorder);
  XnnpackLayout learnt_layout() const;

  // Returns the only subgraph in which the tensor with this index has this name, or -1.
  int subgraph_naming(size_t tensor, const std::string& name) const;
  // An axis that the model leaves free is -1.
  std::vector<int> declared_shape(size_t subgraph, int tensor) const;

  // Marks a tensor as an output of the model. The runtime does not tell that to a delegate.
  void note_result(size_t subgraph, int tensor);

  void set_attached(bool attached);

  // Returns the context of the subgraph in which the tensor with this index has its data at this
  // address. Returns null if there is no such subgraph.
  const Context* context_holding(size_t tensor, Address data) const;

 private:
  static Status prepare(Context* context, Delegate* delegate) noexcept;
  Subgraph& subgraph_of(Context* context);

  Delegate before_, after_;
  size_t library_ = 0;
  const void* interpreter_ = nullptr;  // The CPU context that the entered subgraphs share.
  Capture capture_;
  std::vector<std::unique_ptr<Subgraph>> subgraphs_;
  std::unordered_set<std::string> names_;
};

}  // namespace opscope::tflite
