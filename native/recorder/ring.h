// Writes finished runs into the block's rings, overwriting the oldest runs whole.
#pragma once

#include <cstdint>
#include <string_view>

#include "recorder/block.h"
#include "recorder/run.h"

namespace opscope {

// Calls `take` on `count` of the positions below `available`, whose operators `op_at` gives. If
// that is not all, the outermost operators come first, and the earliest of the others fill up.
template <class OpAt, class Take>
void choose_events(const Block& block, uint64_t available, uint64_t count, OpAt op_at, Take take) {
  if (count == available) {
    for (uint64_t i = 0; i < count; ++i) take(i);
    return;
  }
  uint64_t room_for_nested = count;
  for (uint64_t i = 0; i < available && room_for_nested > 0; ++i) {
    room_for_nested -= block.is_outermost(op_at(i));
  }
  for (uint64_t i = 0; count > 0; ++i) {
    if (!block.is_outermost(op_at(i))) {
      if (room_for_nested == 0) continue;
      --room_for_nested;
    }
    take(i);
    --count;
  }
}

// One thread at a time may use it.
class Ring {
 public:
  explicit Ring(const Block& block) : block_(&block) {}

  // Fills in all of the next record that `run` can tell. Readers see it once it has been counted.
  // A run has pushed `statistics` out of the caches, so meanwhile it fetches what that will need.
  RunRecord& write(const Run& run, Statistics statistics);

  // Starts to fetch the places at which the next run is written.
  void prefetch() const;

  // Calls `visit(op, duration_ns)` for each event of a record that is still in the ring.
  template <class Visit>
  void for_each_event(const RunRecord& record, Visit visit) const {
    const RunStore ring = block_->ring;
    uint64_t at = record.events_at.get() % ring.event_operator.size;
    for (uint64_t left = record.event_count.get(); left > 0; --left) {
      visit(ring.event_operator[at].get(), ring.event_duration_ns[at].get());
      if (++at == ring.event_operator.size) at = 0;
    }
  }

 private:
  void evict(uint64_t event_count, uint64_t detail_words);
  void write_events(const Run& run, uint64_t count, Statistics statistics);
  template <class WordAt>
  void write_details(uint64_t words, WordAt word_at);
  void write_text(std::string_view text);

  const Block* block_;
  uint64_t events_written_ = 0, details_written_ = 0;
};

}  // namespace opscope
