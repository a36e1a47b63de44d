// Changes to a block between sessions, and the part of `clear` that the next session may have to
// finish. The process may be killed at any point of these functions. Readers then still see the
// right counts, and the next session can simply start again.
#pragma once

#include <cstdint>

#include "recorder/baseline.h"
#include "recorder/block.h"

namespace opscope {

// The writer's side of the block's seqlock. While a SeqlockWrite exists, the sequence is odd, which
// tells readers to retry. The odd value is announced before anything changes. The even value then
// publishes all the changes, and also the run that was written to the ring before them.
class SeqlockWrite {
 public:
  explicit SeqlockWrite(const Block& block) : sequence_(block.counters[0].sequence) {
    sequence_.announce(sequence_.get() | 1);
  }
  ~SeqlockWrite() { sequence_.publish(sequence_.get() + 1); }

  uint64_t number() const { return sequence_.get(); }

 private:
  Cell& sequence_;
};

// Removes the latest session's runs from the totals, the ring, the slow runs and the history. The
// histograms are left to the caller. `Counters::clears` must be odd, and is even afterwards.
void finish_clear(const Block& block);

// Mends what the last session left half done, and keeps its runs in flight as abandoned. Then it
// starts the session with this id, and returns what the block held. Throws std::bad_alloc.
Baseline take_over(const Block& block, uint64_t session);

// Empties the ring and the history of a block that has no session, and zeroes what is not in use.
void give_up_ring_and_history(const Block& block);

}  // namespace opscope
