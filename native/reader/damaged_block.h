// The error for a block that cannot be read.
#pragma once

#include <stdexcept>

namespace opscope {

// The reader throws this for bytes that no recorder of this version can have written. Any other
// exception from the reader means a bug in opscope, or that memory ran out.
class DamagedBlock : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace opscope
