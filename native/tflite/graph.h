// Reads one subgraph's nodes and tensors, and describes them for the recorder's operator table.
#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "recorder/operator_table.h"
#include "tflite/c_api.h"
#include "tflite/tensors.h"

namespace opscope::tflite {

constexpr const char* kXnnpackKernel = "TfLiteXNNPackDelegate";

class Graph {
 public:
  struct Entry {
    int index;
    Node* node;
    Registration* registration;
  };

  // Construct a Graph inside a delegate's Prepare. The context holds the functions that list nodes
  // only during Prepare. The Graph saves those functions, and they can still be called afterwards.
  Graph(Context* context, size_t number);

  Context* context() const { return context_; }
  Tensors& tensors() { return tensors_; }
  const Tensors& tensors() const { return tensors_; }
  std::vector<Entry> plan() const;
  Entry entry(int index) const;
  // Returns all of the subgraph's nodes so far. Call this only from the `init` of a partition. The
  // plan is incomplete then, because the runtime is making it anew.
  std::vector<Entry> nodes_before_partition() const;

  // Returns the model's nodes that a partition replaced. Nodes that only unpack weights are left
  // out, because the delegate does that work once, before any run.
  std::vector<int> replaced_by(const Node& partition) const;

  // Gives each of the model's `nodes` a name that is not in `taken`, and adds the name to `taken`.
  // Also notes the nodes' tensors. Call this before any run, so that the names do not depend on
  // which node ran first.
  void note_nodes(const std::vector<Entry>& nodes, std::unordered_set<std::string>& taken);

  std::string name_of(int index) const;
  std::string type_of(int index) const;
  OperatorDescription describe(int index) const;

  std::vector<Attribute> attributes_of(int index) const;

  // The bytes from the first to the last of the planned nodes' tensors in the runtime's arena.
  uint64_t arena_span() const;

 private:
  std::string default_name(int index) const;

  Context* context_;
  size_t number_;
  decltype(Context::get_execution_plan) get_plan_;
  decltype(Context::get_node_and_registration) get_node_;
  std::unordered_map<int, std::string> names_;
  Tensors tensors_;
};

}  // namespace opscope::tflite
