// The ring holds the latest finished runs. It consists of circular buffers in the block, for run
// records, events and details. Writer::commit writes each run here, and the oldest runs are
// evicted whole to make room. reader/read_runs.cc reads the ring.
#pragma once

#include <cstdint>
#include <string_view>

#include "recorder/block.h"
#include "recorder/run.h"

namespace opscope {

// Chooses `count` of `available` events, and calls `take(i)` for each chosen event, in order.
// `op_at(i)` returns the operator of event i. If not all events fit, the events of outermost
// operators have priority. The earliest nested events fill the room that is left.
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

inline uint64_t detail_words_of(const RunRecord& run) {
  return words_for(run.tag_bytes.get()) + run.shape_words.get() + words_for(run.error_bytes.get()) +
         trace_id_words(run.flags.get());
}

// Maps the pages of a circular buffer ahead of a session's first pass through it. After a real
// model the kernel's code is out of the caches, so a page fault costs many times more than mapping
// one more page in a batch. The batches start small, so that a session with few runs maps little.
class PagesAhead {
 public:
  // Call this before writing the items from position `from` up to position `to`.
  template <class T>
  void reach(const Array<T>& array, uint64_t from, uint64_t to) {
    if (to > mapped_to_)
      map_more(reinterpret_cast<char*>(array.items), sizeof(T), array.size, from, to);
  }

 private:
  void map_more(char* items, uint64_t item_bytes, uint64_t size, uint64_t from, uint64_t to);

  uint64_t mapped_to_ = 0, mapped_ = 0;  // A position, and a number of items.
};

// Only one thread at a time may use a Ring.
class Ring {
 public:
  // Goes on after the newest run that the block has.
  explicit Ring(const Block& block);

  // Writes the run's events and details, and the fields of its record that come from `run`. The
  // caller fills in the other fields. Readers see the record once the totals count the run.
  // It also prefetches the parts of `statistics` that the commit updates next, because running the
  // model has evicted them from the caches.
  RunRecord& write(const Run& run, Statistics statistics);

  // Prefetches the memory to which the next run is written.
  void prefetch() const;

  // Calls `visit(op, duration_ns)` for each event of a record that is still in the ring.
  template <class Visit>
  void for_each_event(const RunRecord& record, Visit visit) const {
    const RunStore ring = block_->ring;
    uint64_t at = record.events_at.get() % ring.events.size;
    for (uint64_t left = record.event_count.get(); left > 0; --left) {
      visit(operator_in(ring.events[at]), ring.events[at].second.get() & kMaxEventNs);
      if (++at == ring.events.size) at = 0;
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
  PagesAhead runs_ahead_, events_ahead_, details_ahead_;
};

}  // namespace opscope
