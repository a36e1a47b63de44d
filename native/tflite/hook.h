// The hook for TFLite. It gets access to an interpreter's subgraphs by acting as a delegate that
// claims no node. It creates a Subgraph (subgraph.h) for each of them, which does the timing.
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

  // The number of nodes in the model. It is known once the interpreter has been created.
  size_t node_count() const { return names_.size(); }
  size_t subgraph_count() const { return subgraphs_.size(); }

  // These three throw std::runtime_error if something has gone wrong so far.
  // If `layout` is null, XNNPACK's operators are timed from XNNPACK's public reports.
  void start(std::shared_ptr<Recorder> recorder, const XnnpackLayout* layout);
  void start_learning(std::shared_ptr<Recorder> recorder);
  XnnpackLayout learnt_layout() const;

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
  Capture capture_;
  std::vector<std::unique_ptr<Subgraph>> subgraphs_;
  std::unordered_set<std::string> names_;
};

}  // namespace opscope::tflite
