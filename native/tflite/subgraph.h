// Times the nodes of one TFLite subgraph. A Subgraph installs itself as `context->profiler`, for
// three reasons. A trampoline finds the Subgraph there. The runtime tells the profiler when it has
// applied a delegate, which may create partitions. And XNNPACK takes timestamps only if a profiler
// is set.
#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "recorder/recorder.h"
#include "tflite/graph.h"
#include "tflite/partition.h"
#include "tflite/trampolines.h"

namespace opscope::tflite {

// The memory that the runtime holds for the tensors of a described run. Each subgraph owns an
// arena, and XNNPACK's delegate owns one workspace for all of its partitions.
class HeldBytes {
 public:
  void note(const void* owner, uint64_t bytes) { by_owner_[owner] = bytes; }
  // Returns kAbsent if one of the figures was. The next run starts with none.
  uint64_t take_sum();

 private:
  std::unordered_map<const void*, uint64_t> by_owner_;
};

class Subgraph;

// Begins and ends the runs of an interpreter whose own calls cannot be wrapped.
class RunFinder {
 public:
  // Gets every hooked node's call, and must pass it to `subgraph.run`.
  virtual Status call(Subgraph& subgraph, const KernelCall& call) = 0;

 protected:
  ~RunFinder() = default;
};

// What the subgraphs of one interpreter share.
struct Capture {
  std::shared_ptr<Recorder> recorder;  // Null until recording starts.
  RunFinder* finder = nullptr;
  std::optional<XnnpackLayout> layout;
  bool learns_layout = false;  // In a canary: fill in `layout` from the first partition.
  std::string failure;         // The first failure that happened while `recorder` was null.
  HeldBytes held;

  void fail(const char* what) noexcept;
};

// Only one thread at a time may use a Subgraph, as is true of the runtime's subgraph.
class Subgraph final : public Profiler {
 public:
  Subgraph(Context* context, size_t number, Capture& capture);

  Graph& graph() { return graph_; }

  // `disarm` removes this profiler from the context, and `arm` installs it and hooks the nodes.
  // Only delegates that are applied after `arm` see the profiler. The application's delegates are
  // applied before `arm`, because they might start costly profiling of their own if they saw a
  // profiler. Each of their partitions is timed as a single operator.
  void disarm() { graph_.context()->profiler = nullptr; }
  void arm(const std::vector<Graph::Entry>& nodes);
  void reroute_plan() noexcept;

  // Removes the trampolines, or puts them back. This is used to measure what they cost, and when it
  // turns out that the interpreter's operators will not be timed.
  void set_attached(bool attached);

  static Subgraph* of(const Context* context);
  Status run(const KernelCall& call);
  RunFinder* finder() const { return capture_.finder; }
  // Among the hooked nodes of the plan.
  bool is_first(const Node* node) const {
    return !planned_.empty() && planned_.front().entry.node == node;
  }
  bool is_last(const Node* node) const {
    return !planned_.empty() && planned_.back().entry.node == node;
  }

 private:
  // A node under one parent operator. Several IF or WHILE nodes may share a subgraph, and the node
  // is a separate operator under each of them.
  struct Site {
    OperatorId parent, op;
    bool has_ended;  // Whether the operator table has its outputs.
    std::optional<std::vector<OperatorId>> inner;
  };
  struct Planned {
    Graph::Entry entry;
    bool is_open;  // True for an XNNPACK partition whose inner operators can be timed.
    std::vector<Site> sites;
    std::unique_ptr<Partition> partition;  // Null until a call of the partition has been observed.
  };

  void add_event(const char* tag, int type, uint64_t metric, int64_t, int64_t) override;
  Planned* find(const Node* node) noexcept;
  Site* site_of(Planned& planned, OperatorId parent) noexcept;
  Status run_partition(Planned& planned, Site& site, Run& run, const KernelCall& call);
  void describe(Planned& planned, OperatorId parent, Run& run) noexcept;
  void add_to_description(const Planned& planned, const Site& site, Run& run);
  void observe(Planned& planned, const ObservedCall& call) noexcept;

  Graph graph_;
  Capture& capture_;
  std::vector<Planned> planned_;
  size_t expected_ = 0;  // Where `find` looks first. Nodes run in the order of the plan.
  std::unordered_set<const Delegate*> applications_delegates_;
  std::vector<Report>* reports_ = nullptr;  // Set only while a partition is being observed.
  std::vector<uint64_t> microseconds_;
};

}  // namespace opscope::tflite
