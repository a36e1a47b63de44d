// Reads finished runs from a block: the ring and the kept runs.
#include <algorithm>

#include "reader/backlog.h"
#include "reader/reading.h"
#include "reader/store_copy.h"

namespace opscope {

// The writer advances `oldest_run` before it overwrites a run. So the reader copies first, then
// reads `oldest_run` again, and drops the runs that may have been overwritten during the copy. It
// does this twice: for the records, and then for the events and details of the remaining records.
void read_ring(Reading& reading) {
  StoreCopy ring(reading, "");
  const ArrayView oldest = reading.block.counter("oldest_run");
  const uint64_t written = reading.counter("runs_written");
  const uint64_t counted = reading.column("totals.count")[kRunSeries];
  const uint64_t end =
      reading.is_half_cleared() ? std::min(reading.session_first_run, written) : written;
  // A session's own runs are the newest ones.
  const uint64_t start = !ring.capacity() ? end : reading.is_of_one_session() ? end - counted : 0;
  const auto whole_from = [&](uint64_t first) {
    return std::min(std::max({oldest.recheck(), first, start}), end);
  };

  const uint64_t first = whole_from(reading.request.status_only ? end : reading.request.since);
  ring.copy_records(first, end - first);
  const uint64_t sound = whole_from(first);
  ring.drop_records(0, sound - first);
  ring.copy_events_and_details(0);
  const uint64_t whole = whole_from(0);
  const Column& flags = ring.run("flags");
  ring.drop_runs(0, [&](uint64_t i) { return sound + i < whole || flags[i] & kCleared; });
  // The runs that were not asked for are still in the ring. Some of them may have been cleared.
  const uint64_t left_out = std::min(sound - std::min(whole, sound), counted - ring.size());
  reading.set_counter("overwritten_runs", counted - left_out - ring.size());
}

// Most rings run out of room for events long before they do for records and details. So a reader
// that needs no events can reach back several times as far as `oldest_run`. The writer announces
// nothing for those runs. But it is never more than one run ahead of the number of runs, and the
// announcement for that run orders the number before all that the run overwrites.
void read_records(Reading& reading) {
  const BlockView& block = reading.block;
  StoreCopy ring(reading, "");
  reading.set_counter("overwritten_runs", 0);
  const uint64_t end = reading.counter("runs_written"), capacity = ring.capacity();
  if (!capacity) return;
  uint64_t first = std::min(std::max(reading.request.since, end - std::min(end, capacity)), end);
  ring.copy_records(first, end - first);

  const Column &ids = ring.run("id"), &details_at = ring.run("details_at");
  const auto count_lost = [&] {
    const uint64_t oldest = block.counter("oldest_run").recheck();
    const uint64_t written = block.array("totals.count").acquire(kRunSeries);
    const uint64_t newest_at = block.array("run.details_at").get((written - 1) % capacity);
    const uint64_t reach = reach_of_details(block);
    uint64_t lost = 0;
    // A slot that was retired has zeroes in place of its records.
    while (lost < ring.size() && first + lost < oldest &&
           (first + lost + capacity <= written || !ids[lost] ||
            newest_at - details_at[lost] >= reach)) {
      ++lost;
    }
    return lost;
  };
  const uint64_t torn = count_lost();
  ring.drop_records(0, torn);
  first += torn;
  ring.copy_events_and_details(0);
  ring.drop_runs(0, [lost = count_lost()](uint64_t i) { return i < lost; });
  for (int64_t& flags : ring.run("flags")) flags &= ~int64_t{kCleared};
}

// Each kept run has its own seqlock. A record that changes during the copy is left out and not
// retried, because its new run is newer than this snapshot.
void read_kept_runs(Reading& reading) {
  StoreCopy kept(reading, "kept.");
  const ArrayView versions = reading.block.array("kept.versions");
  const ArrayView serials =
      reading.block.array(reading.block.version() < 3 ? "kept.run.id" : "kept.serials");
  const uint64_t first = reading.is_of_one_session() ? reading.session_first_run : 0;
  const uint64_t last =
      reading.is_half_cleared() ? reading.session_first_run : reading.counter("runs_written");
  for (uint64_t index = 0; index < versions.size() && kept.capacity(); ++index) {
    const uint64_t version = versions.acquire(index), serial = serials.get(index), at = kept.size();
    if (version % 2 || serial <= first || serial > last) continue;
    kept.copy_records(index, 1);
    if (versions.recheck(index) != version) {
      kept.drop_records(at, at + 1);
      continue;
    }
    kept.copy_events_and_details(at);
    if (versions.recheck(index) != version) kept.drop_runs(at, [](uint64_t) { return true; });
    kept.check_copied_size();
  }
  kept.run("reached").assign(kept.size(), -1);
}

}  // namespace opscope
