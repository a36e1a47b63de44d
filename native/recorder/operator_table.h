// Writes the block's table of operators, which gives each operator an id and a description. Entries
// are never removed.
#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "recorder/block.h"

namespace opscope {

struct OperatorDescription {
  std::string name, op_type, placement;
  int64_t index = -1;  // The runtime's node number, if it has one.
  OperatorId parent = kNoOperator;
  std::vector<std::string> sources;
  uint64_t graph = 0;  // The subgraph's number. It tells apart identical nodes in two branches.
};

struct InputDescription {
  std::string name, dtype;
  bool is_tensor = true;
  std::vector<int64_t> shape;
  float scale = 0;  // Zero unless quantised.
  int32_t zero_point = 0;
};

// Only one thread at a time may use an OperatorTable. Its methods throw std::length_error when the
// block has no more room.
class OperatorTable {
 public:
  explicit OperatorTable(const Block& block) : block_(block) {}

  // Returns the operator's id. The same description always gets the same id, so an operator keeps
  // its statistics when the runtime rebuilds the graph.
  OperatorId add(const OperatorDescription& description);

  // Stores an operator's inputs, and its position in the order in which operators first ran. Only
  // the first call for each operator has an effect.
  void first_seen(OperatorId op, const std::vector<InputDescription>& inputs);

  // Stores the metadata: the description of the session, which a reader in another process needs.
  void set_metadata(const std::string& about);

  // Writes the whole table again, after Block::renew has emptied the block.
  void rewrite() noexcept;

 private:
  struct Range {
    uint64_t at = 0, bytes = 0;
  };
  struct Entry {
    uint64_t parent, index, order;
    Range description, inputs;
  };

  Range store(const std::string& text);
  void write(OperatorId op) noexcept;

  const Block& block_;
  std::unordered_map<std::string, OperatorId> ids_;
  // A private copy of the table, for `rewrite`. The child of a fork cannot copy the table from a
  // block in a shared file, because the parent keeps changing that file.
  std::vector<Entry> entries_;
  std::string text_;
  uint64_t seen_ = 0;
};

}  // namespace opscope
