// A session's table of operators, which gives each operator an id and a description, and its list
// of the model's inputs. Entries are never removed.
//
// The table is private to the process, and is copied into each block that the session writes to. An
// id means the same in both. So a session can take over a block only if one table is the start of
// the other, and it then adopts the entries that it lacks.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "recorder/block.h"
#include "recorder/tensor_description.h"

namespace opscope {

struct OperatorDescription {
  std::string name, op_type, placement;
  int64_t index = -1;  // The runtime's node number, if it has one.
  OperatorId parent = kNoOperator;
  std::vector<std::string> sources;
  uint64_t graph = 0;  // The subgraph's number. It tells apart identical nodes in two branches.
  // For a runtime whose node numbers differ between sessions: 1 for the graph's first node with
  // this name, 2 for the next, and so on. It then takes the place of `index` in the operator's key.
  uint64_t namesake = 0;
};

// Only one thread at a time may use an OperatorTable. Its methods may throw std::bad_alloc.
class OperatorTable {
 public:
  // Returns the operator's id. The same description always gets the same id, so an operator keeps
  // its statistics when the runtime rebuilds the graph.
  OperatorId add(const OperatorDescription& description);
  // Undoes an `add` that made a new entry.
  void remove_last() noexcept;

  // These two describe an operator's first call, before and after that call. `first_seen` also
  // stores its position in the order in which operators first ran. Later calls have no effect.
  void first_seen(OperatorId op, const std::vector<TensorDescription>& inputs,
                  const std::vector<Attribute>& attributes = {});
  void first_ended(OperatorId op, const std::vector<TensorDescription>& outputs);

  // Returns the number by which a run's shapes name this input of the model.
  uint64_t input_number(const std::string& name);

  uint64_t size() const { return entries_.size(); }
  const std::string& description(OperatorId op) const { return entries_[op].description; }
  uint64_t text_bytes() const;
  uint64_t input_bytes() const { return input_names_.size(); }
  uint64_t hash() const;  // Of the operators' keys.

  bool can_adopt(const Block& block) const;
  void adopt(const Block& block);

  // These write what the block lacks, and return false if it has no room for that.
  bool write(const Block& block, OperatorId op) noexcept;
  bool write_input_names(const Block& block) const noexcept;
  bool write_all(const Block& block) noexcept;

  // Replaces a snapshot's operators with the table's. The block has the node numbers, the tensors
  // and the order that its first session saw, and this session's may differ.
  void describe(std::map<std::string, std::vector<int64_t>>& columns, std::string& text) const;

 private:
  struct Entry {
    uint64_t key, parent, index, order;
    std::string description, inputs, outputs;
  };

  OperatorId append(Entry entry);

  std::vector<Entry> entries_;
  std::unordered_map<uint64_t, OperatorId> ids_;
  std::string input_names_;  // Each is followed by kFieldSeparator.
  uint64_t seen_ = 0, seen_in_block_ = 0;
};

}  // namespace opscope
