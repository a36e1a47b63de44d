// A quick look at a ring, for a reader that follows it and must decide when to take a snapshot.
#pragma once

#include <cstddef>
#include <cstdint>

#include "reader/block_view.h"

namespace opscope {

struct Backlog {
  uint64_t runs = 0;
  double share = 0;  // How much of the ring they fill. At 1, the next run overwrites one of them.
};

// The details of an evicted run are whole if they start less than this many words before those of
// the newest run. It is 0 if that cannot be relied on.
uint64_t reach_of_details(const BlockView& block);

// Describes the runs from position `since` on, for a reader of Request::records_only. It does not
// wait for the writer, so the result is only a hint. Throws DamagedBlock if the block is not valid.
Backlog backlog_in(const std::byte* block, size_t size, uint64_t since);

}  // namespace opscope
