// What a hook says of an operator's tensors and attributes. It never has a tensor's values.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "recorder/layout.h"

namespace opscope {

struct TensorDescription {
  // The block stores these numbers; src/opscope/_block/operator_table.py reads them.
  enum Role {
    kInput,
    kWeight,        // A constant input.
    kPackedWeight,  // A constant input that the kernel has replaced with a copy of its own.
    kOutput,
    kResult,  // An output that is also an output of the model.
  };

  bool is_written() const { return role >= kOutput; }
  bool is_weight() const { return role == kWeight || role == kPackedWeight; }

  std::string name, dtype;
  bool is_tensor = true;
  std::vector<int64_t> shape;  // -1 for a size that is not known.
  float scale = 0;             // Zero unless quantised.
  int32_t zero_point = 0;
  Role role = kInput;
  // Among the node's inputs, or among its outputs, counting those that are left out.
  uint64_t position = 0;
  uint64_t bytes = kAbsent;
  // Where its data is, or 0 if that is not known. It only tells which tensors share memory.
  uintptr_t address = 0;
};

// An attribute of a node. It has a text or numbers.
struct Attribute {
  std::string name, text;
  std::vector<int64_t> numbers;
};

}  // namespace opscope
