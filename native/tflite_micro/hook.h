// The hook for TFLite Micro. It installs itself as the profiler of one interpreter's graph. The
// graph calls `begin_event` and `end_event` around each operator, and the hook adds an event to the
// current run; see Run::add in recorder/run.h.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "recorder/recorder.h"
#include "tflite_micro/layout.h"

namespace opscope::tflite_micro {

// The interpreter must outlive the Hook, and must run on only one thread at a time.
class Hook final : Profiler {
 public:
  // `object` is the runtime's Python wrapper. Throws std::runtime_error if it cannot be hooked.
  Hook(const Layout& layout, Address object, std::shared_ptr<Recorder> recorder);
  Hook(const Hook&) = delete;
  ~Hook() override { set_attached(false); }

  // Add each subgraph's nodes in their order, before calling `set_attached(true)`. The
  // tensors are the node's inputs and then its outputs. They are the same in every run.
  void add_node(OperatorDescription description, std::vector<TensorDescription> tensors,
                std::vector<Attribute> attributes);
  // The part of the arena that the runtime has planned for tensors and scratch.
  void set_arena_bytes(uint64_t bytes) { arena_bytes_ = bytes; }
  void set_attached(bool attached);

  // Calls `function`, which is the exported MicroInterpreter::Invoke, and returns its status.
  int invoke(Address function) {
    return reinterpret_cast<int (*)(Address)>(function)(interpreter_);
  }

  // Returns the address and size of an input's or output's data, which never moves. `function` is
  // the same as for `tensor_of`.
  std::pair<Address, size_t> memory_of(Address function, size_t position) const;

 private:
  struct Described {
    OperatorDescription description;
    std::vector<TensorDescription> tensors;
    std::vector<Attribute> attributes;
    // Pairs of (parent, operator). Several nodes may call one subgraph, and this node is a separate
    // operator under each of those parents.
    std::vector<std::pair<OperatorId, OperatorId>> by_parent;
  };
  // Caches a node's parent and operator from its latest call. It is small, so that a run touches
  // few cache lines.
  struct Latest {
    OperatorId parent = kNoOperator, op = kNoOperator;
  };
  struct Subgraph {
    std::vector<Latest> latest;
    std::vector<Described> nodes;
  };
  struct Open {
    Run* run;
    OperatorId op, parent;
    const Described* node;
    Ticks start;
  };

  uint32_t begin_event(const char*) override;
  void end_event(uint32_t handle) override;
  OperatorId operator_of(Described& node, OperatorId parent) noexcept;
  void describe(const Open& open) const noexcept;
  uint32_t number_at(size_t offset) const;

  const Layout layout_;
  const Address interpreter_, graph_;
  const std::shared_ptr<Recorder> recorder_;
  std::vector<Subgraph> subgraphs_;
  // The stack of operators that have begun and not ended. It has room for one operator per
  // subgraph, which only recursion can exceed.
  std::vector<Open> open_;
  uint32_t depth_ = 0;
  uint64_t arena_bytes_ = kAbsent;
};

}  // namespace opscope::tflite_micro
