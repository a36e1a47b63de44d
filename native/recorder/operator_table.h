// The block's table of operators. Entries are only ever added.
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
  uint64_t graph = 0;  // Tells apart the nodes of two branches that are otherwise alike.
};

struct InputDescription {
  std::string name, dtype;
  bool is_tensor = true;
  std::vector<int64_t> shape;
  float scale = 0;  // Zero unless quantised.
  int32_t zero_point = 0;
};

// One thread at a time may use it. Its methods throw std::length_error when the block is full.
class OperatorTable {
 public:
  explicit OperatorTable(const Block& block) : block_(block) {}

  // A description that was added before keeps its id, so statistics outlive a rebuilt graph.
  OperatorId add(const OperatorDescription& description);

  // Notes that an operator is about to run. Only the first call for each has any effect.
  void first_seen(OperatorId op, const std::vector<InputDescription>& inputs);

  // Stores what a reader in another process needs to know of the session.
  void set_metadata(const std::string& about);

  // Writes the whole table again, into a block that has been renewed.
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
  // Our own copy of the table. A fork's child cannot take it from a block that is a shared file,
  // because its parent goes on changing that.
  std::vector<Entry> entries_;
  std::string text_;
  uint64_t seen_ = 0;
};

}  // namespace opscope
