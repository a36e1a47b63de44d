#include "recorder/ring.h"

#include <algorithm>

namespace opscope {

[[gnu::noinline]] void PagesAhead::map_more(char* items, uint64_t item_bytes, uint64_t size,
                                            uint64_t from, uint64_t to) {
  constexpr uint64_t kLargestBatchBytes = 128 << 10;
  from = std::max(from, mapped_to_);
  const uint64_t batch =
      std::clamp(mapped_ * item_bytes, kPageBytes, kLargestBatchBytes) / item_bytes;
  // A batch stops at the end of the array. The next batch starts at its beginning.
  const uint64_t count = std::min(std::max(to - from, batch), size - from % size);
  map_for_writing(items + from % size * item_bytes, count * item_bytes);
  mapped_ += count;
  mapped_to_ = mapped_ >= size ? ~uint64_t{0} : from + count;
}

Ring::Ring(const Block& block) : block_(&block) {
  // Also if that run was cleared, because `read_records` relies on positions that only grow.
  if (block.runs_written() == 0) return;
  const RunRecord& newest = block.ring.runs.wrapped(block.runs_written() - 1);
  events_written_ = newest.events_at.get() + newest.event_count.get();
  details_written_ = newest.details_at.get() + detail_words_of(newest);
}

template <class WordAt>
void Ring::write_details(uint64_t words, WordAt word_at) {
  const Array<Cell> details = block_->ring.details;
  uint64_t at = details_written_ % details.size;
  details_written_ += words;
  for (uint64_t i = 0; i < words; ++i) {
    details[at].set(word_at(i));
    if (++at == details.size) at = 0;
  }
}

RunRecord& Ring::write(const Run& run, Statistics statistics) {
  const uint64_t event_count =
      run.shares_key_ ? 0 : std::min(run.event_count(), block_->ring.events.size);
  const bool truncated =
      !run.shares_key_ && (event_count < run.event_count() || run.overflow_ || run.lost_events_);
  const uint64_t detail_words = words_for(run.tag_.size()) + run.shapes_.size() +
                                words_for(run.error_.size()) + trace_id_words(run.trace_flag());
  runs_ahead_.reach(block_->ring.runs, block_->runs_written(), block_->runs_written() + 1);
  events_ahead_.reach(block_->ring.events, events_written_, events_written_ + event_count);
  details_ahead_.reach(block_->ring.details, details_written_, details_written_ + detail_words);
  evict(event_count, detail_words);

  RunRecord& record = block_->ring.runs.wrapped(block_->runs_written());
  record.shapes_hash.set(static_cast<uint32_t>(run.size_.exact));
  record.thread.set(run.thread_);
  record.idle_ns.set(run.idle_ns());
  record.concurrency.set(std::min<uint64_t>(run.concurrency_, 0xffff));
  record.flags.set((truncated ? uint64_t{kTruncated} : 0) |
                   (run.is_strided_ ? uint64_t{kStridedInput} : 0) |
                   (run.is_launch_only_ ? uint64_t{kLaunchOnly} : 0) | run.trace_flag());
  record.events_at.set(events_written_);
  record.event_count.set(event_count);
  record.details_at.set(details_written_);
  record.tag_bytes.set(run.tag_.size());
  record.shape_words.set(run.shapes_.size());
  record.error_bytes.set(run.error_.size());

  if (event_count) write_events(run, event_count, statistics);
  if (!run.tag_.empty()) write_text(run.tag_);
  write_details(run.shapes_.size(), [&](uint64_t i) { return run.shapes_[i]; });
  if (!run.error_.empty()) write_text(run.error_);
  if (run.is_traced_) write_details(kTraceIdWords, [&](uint64_t i) { return run.trace_id_[i]; });
  return record;
}

void Ring::prefetch() const {
  const RunStore& ring = block_->ring;
  opscope::prefetch(&ring.events.wrapped(events_written_));
  opscope::prefetch(&ring.details.wrapped(details_written_));
}

// Drops the oldest runs until the new run's record, events and details all fit.
void Ring::evict(uint64_t event_count, uint64_t detail_words) {
  Counters& counters = block_->counters[0];
  const uint64_t written = block_->runs_written();
  uint64_t oldest = counters.oldest_run.get();
  for (; oldest < written; ++oldest) {
    const RunRecord& run = block_->ring.runs.wrapped(oldest);
    if (written - oldest < block_->ring.runs.size &&
        events_written_ + event_count - run.events_at.get() <= block_->ring.events.size &&
        details_written_ + detail_words - run.details_at.get() <= block_->ring.details.size) {
      break;
    }
  }
  // The ring is far larger than the CPU caches, so prefetch the record that the next call will
  // read.
  opscope::prefetch(&block_->ring.runs.wrapped(oldest + 1).events_at);
  opscope::prefetch(&block_->ring.runs.wrapped(oldest + 1).details_at);
  // Readers must be told before any word of the evicted runs is overwritten.
  counters.oldest_run.announce(oldest);
}

// Converts the events from ticks to nanoseconds and stores them. It works on local copies, so the
// compiler need not assume that the stores alias them.
void Ring::write_events(const Run& run, uint64_t count, Statistics statistics) {
  const RunStore ring = block_->ring;
  const Event* const events = run.first_;
  const Ticks start = run.start_.get();
  const double ns_per_tick = detail::clock.ns_per_tick;
  uint64_t at = events_written_ % ring.events.size;
  events_written_ += count;
  choose_events(
      *block_, run.event_count(), count, [=](uint64_t i) { return events[i].op; },
      [&](uint64_t i) {
        const Event event = events[i];
        const Span span = span_within(start, event, ns_per_tick);
        statistics.prefetch(series_of(event.op), span.duration_ns);
        pack_event(ring.events[at], event.op, span);
        if (++at == ring.events.size) at = 0;
      });
}

void Ring::write_text(std::string_view text) {
  write_details(words_for(text.size()), [&](uint64_t i) {
    uint64_t word = 0;
    text.copy(reinterpret_cast<char*>(&word), sizeof word, i * sizeof word);
    return word;
  });
}

}  // namespace opscope
