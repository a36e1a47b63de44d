#pragma once

#include <stdexcept>

namespace opscope {

// What the reader throws for bytes that no recorder of this version can have written.
// Any other exception from the reader is a bug of ours, or a lack of memory.
class DamagedBlock : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace opscope
