// A quick look at a ring, for a reader that follows it and must decide when to take a snapshot.
#pragma once

#include <cstddef>
#include <cstdint>

namespace opscope {

struct Backlog {
  uint64_t runs = 0;
  double share = 0;  // How much of the ring they fill. At 1, the next run overwrites one of them.
};

// Describes the runs from position `since` on. It does not wait for the writer, so the result is
// only a hint. Throws DamagedBlock if the block is not valid.
Backlog backlog_in(const std::byte* block, size_t size, uint64_t since);

}  // namespace opscope
