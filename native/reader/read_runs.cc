// Reads runs from a block: the ring, the kept runs, and the runs that were in flight when their
// process died.
#include <algorithm>
#include <cstring>
#include <numeric>

#include "reader/reading.h"
#include "recorder/run.h"

namespace opscope {
namespace {

constexpr const char* kRunFields[] = {"id",        "started_at_ns", "duration_ns", "thread",
                                      "idle_ns",   "concurrency",   "flags",       "cpu_ns",
                                      "usual_ns",  "events_at",     "event_count", "details_at",
                                      "tag_bytes", "shape_words",   "error_bytes"};
constexpr const char* kEventFields[] = {"operator", "start_ns", "duration_ns"};

// Appends runs from one of the block's two RunStores to the snapshot's columns for that store.
class StoreCopy {
 public:
  StoreCopy(Reading& reading, const std::string& prefix, std::string& details)
      : reading_(reading),
        prefix_(prefix),
        details_(details),
        operators_(reading.block.array<BasicCell<uint32_t>>(prefix + "event.operator")),
        starts_(reading.block.array(prefix + "event.start_ns")),
        durations_(reading.block.array(prefix + "event.duration_ns")),
        words_(reading.block.array(prefix + "details")) {
    for (const char* name : kRunFields) {
      fields_.push_back({reading.block.array(prefix + "run." + name), run(name)});
    }
    for (const char* name : kEventFields) event(name);
  }

  Column& run(const std::string& name) { return reading_.column(prefix_ + "run." + name); }
  Column& event(const std::string& name) { return reading_.column(prefix_ + "event." + name); }
  uint64_t size() const { return fields_.front().to.size(); }

  void copy_records(uint64_t position, uint64_t count) {
    for (auto& [from, to] : fields_) append(to, from, position, count);
    if (reading_.request.status_only) std::fill_n(run("event_count").rbegin(), count, 0);
  }

  // Copies the events and details of the copied records from index `first` on. Those records must
  // not be torn, and must be consecutive in the store.
  void copy_events_and_details(uint64_t first) {
    if (first == size()) return;
    const uint64_t at = run("events_at")[first], count = events_in(first, size());
    append(event("operator"), operators_, at, count);
    append(event("start_ns"), starts_, at, count);
    append(event("duration_ns"), durations_, at, count);
    words_.for_each_wrapped(run("details_at")[first], words_in(first, size()),
                            [&](const Cell& cell) { add_word(cell.get()); });
  }

  // In a damaged file, all runs could point to the same events. Copying them would take memory that
  // is quadratic in the file's size. A little overlap is allowed, because a live writer can give
  // shared events to another run during the copy.
  void check_copied_size() {
    constexpr uint64_t kMaxUses = 8;
    within(event("operator").size(), kMaxUses * operators_.size());
    within(details_.size() / sizeof(uint64_t), kMaxUses * words_.size());
  }

  void add_word(uint64_t word) {
    details_.append(reinterpret_cast<const char*>(&word), sizeof word);
  }

  void drop_records(uint64_t first, uint64_t end) {
    for (auto& field : fields_) field.to.erase(field.to.begin() + first, field.to.begin() + end);
  }

  void drop_runs(uint64_t first, uint64_t end) {
    const auto erase = [](auto& items, uint64_t at, uint64_t count) {
      items.erase(items.begin() + at, items.begin() + at + count);
    };
    for (const char* name : kEventFields)
      erase(event(name), events_in(0, first), events_in(first, end));
    erase(details_, words_in(0, first) * sizeof(uint64_t), words_in(first, end) * sizeof(uint64_t));
    drop_records(first, end);
  }

 private:
  struct Field {
    ArrayView<Cell> from;
    Column& to;
  };

  // Checks a count against the store's size, so that a sum of counts from a damaged file cannot
  // overflow.
  static uint64_t within(uint64_t count, uint64_t most) {
    if (count > most) throw DamagedBlock("the recording claims more than its ring holds");
    return count;
  }

  uint64_t events_in(uint64_t first, uint64_t end) {
    const Column& counts = run("event_count");
    uint64_t events = 0;
    for (uint64_t i = first; i < end; ++i) events += within(counts[i], operators_.size());
    return events;
  }

  uint64_t words_in(uint64_t first, uint64_t end) {
    const Column &tags = run("tag_bytes"), &shapes = run("shape_words"),
                 &errors = run("error_bytes");
    const uint64_t most = words_.size() * sizeof(uint64_t);
    uint64_t words = 0;
    for (uint64_t i = first; i < end; ++i) {
      words += words_for(within(tags[i], most)) + within(shapes[i], most) +
               words_for(within(errors[i], most));
    }
    return words;
  }

  Reading& reading_;
  const std::string prefix_;
  std::string& details_;
  std::vector<Field> fields_;
  const ArrayView<BasicCell<uint32_t>> operators_;
  const ArrayView<Cell> starts_, durations_, words_;
};

// Throws if two times are centuries apart, because their difference in nanoseconds would overflow.
void check_near(Ticks one, Ticks other, double ns_per_tick) {
  if (static_cast<double>(std::min(one - other, other - one)) * ns_per_tick > 0x1p62) {
    throw DamagedBlock("the recording's clock is unsound");
  }
}

// Copies the events of a flight's latest run. Returns the time from the run's start to the latest
// end of an event, in nanoseconds.
uint64_t copy_flight_events(Reading& reading, StoreCopy& kept, uint64_t flight, Ticks start,
                            double ns_per_tick) {
  const BlockView& block = reading.block;
  const auto starts = block.array<uint64_t>("flight.event.start");
  const auto ends = block.array<uint64_t>("flight.event.end");
  const auto operators = block.array<uint32_t>("flight.event.op");
  const auto kinds = block.array<uint32_t>("flight.event.is_duration");
  const uint64_t share = starts.size() / block.array("flight.start").size();
  uint64_t count = 0, duration_ns = 0;
  for (uint64_t at = flight * share; count < share; ++at, ++count) {
    if (starts[at] < start || operators[at] >= reading.series_count() - 1) break;
    check_near(start, starts[at], ns_per_tick);
    if (!kinds[at]) check_near(start, ends[at], ns_per_tick);
    const Span span =
        span_within(start, {starts[at], ends[at], operators[at], kinds[at]}, ns_per_tick);
    duration_ns = std::max(duration_ns, (span.start_ns & ~kStartUnknown) + span.duration_ns);
    if (reading.request.status_only) continue;
    kept.event("operator").push_back(operators[at]);
    kept.event("start_ns").push_back(span.start_ns);
    kept.event("duration_ns").push_back(span.duration_ns);
  }
  kept.run("event_count").back() = reading.request.status_only ? 0 : count;
  kept.run("flags").back() = kAbandoned | (count == share ? uint64_t{kTruncated} : 0);
  return duration_ns;
}

}  // namespace

// The writer advances `oldest_run` before it overwrites a run. So the reader copies first, then
// reads `oldest_run` again, and drops the runs that may have been overwritten during the copy. It
// does this twice: for the records, and then for the events and details of the remaining records.
void read_ring(Reading& reading) {
  StoreCopy ring(reading, "", reading.snapshot.details);
  const Cell& oldest = reading.block.counter("oldest_run");
  const uint64_t end = reading.counter("runs_written");
  const auto whole_from = [&](uint64_t first) {
    return reading.is_half_cleared() ? end : std::clamp(oldest.recheck(), first, end);
  };

  const uint64_t first =
      whole_from(reading.request.status_only ? end : std::min(reading.request.since, end));
  ring.copy_records(first, end - first);
  const uint64_t sound = whole_from(first);
  ring.drop_records(0, sound - first);
  ring.copy_events_and_details(0);
  const uint64_t whole = whole_from(0);
  ring.drop_runs(0, std::max(whole, sound) - sound);
  const uint64_t counted = reading.column("totals.count")[kRunSeries];
  reading.column("counters.overwritten_runs") = {static_cast<int64_t>(counted - (end - whole))};
}

// Each slot has its own seqlock. A slot that changes during the copy is left out and not retried,
// because its new run is newer than this snapshot.
void read_kept_runs(Reading& reading) {
  StoreCopy kept(reading, "kept.", reading.snapshot.kept_details);
  const auto versions = reading.block.array("kept.versions");
  const Column& ids = kept.run("id");
  for (uint64_t slot = 0; slot < versions.size() && !reading.is_half_cleared(); ++slot) {
    const uint64_t version = versions[slot].acquire(), at = kept.size();
    kept.copy_records(slot, 1);
    if (version % 2 || versions[slot].recheck() != version || ids[at] == 0 ||
        static_cast<uint64_t>(ids[at]) > reading.counter("runs_written")) {
      kept.drop_records(at, at + 1);
      continue;
    }
    kept.copy_events_and_details(at);
    if (versions[slot].recheck() != version) kept.drop_runs(at, at + 1);
    kept.check_copied_size();
  }
  kept.run("reached").assign(kept.size(), -1);
}

// Adds the runs that were in flight to the kept runs. Call this only if the writer is dead.
void read_abandoned_runs(Reading& reading) {
  const BlockView& block = reading.block;
  StoreCopy kept(reading, "kept.", reading.snapshot.kept_details);
  const uint64_t rate = block.counter("ns_per_tick").get();
  double ns_per_tick;
  std::memcpy(&ns_per_tick, &rate, sizeof rate);
  if (!(ns_per_tick > 0 && ns_per_tick <= 1000))
    throw DamagedBlock("the recording's clock is unsound");
  const auto details = block.array("flight.details"), active = block.array("flight.is_active");

  for (uint64_t flight = 0; flight < active.size(); ++flight) {
    const auto field = [&](const std::string& name) {
      return block.array("flight." + name)[flight].get();
    };
    if (!active[flight].get() || field("id") <= reading.counter("runs_written")) continue;
    for (const char* name : kRunFields) kept.run(name).push_back(0);
    for (const char* name : {"idle_ns", "cpu_ns", "usual_ns"}) kept.run(name).back() = -1;
    for (const char* name : {"thread", "concurrency", "tag_bytes", "shape_words"}) {
      kept.run(name).back() = field(name);
    }
    kept.run("reached").push_back(field("reached"));
    const Ticks start = field("start"), anchor = block.counter("anchor_ticks").get();
    check_near(anchor, start, ns_per_tick);
    kept.run("started_at_ns").back() =
        block.counter("anchor_wall_ns").get() + difference_ns(anchor, start, ns_per_tick);
    kept.run("duration_ns").back() = copy_flight_events(reading, kept, flight, start, ns_per_tick);

    const uint64_t share = details.size() / active.size();
    const uint64_t tag_bytes = field("tag_bytes"), shape_words = field("shape_words");
    if (tag_bytes > kTagBytes || shape_words > share) {
      throw DamagedBlock("the recording claims too much of a run in flight");
    }
    details.for_each_wrapped(flight * share, words_for(tag_bytes) + shape_words,
                             [&](const Cell& cell) { kept.add_word(cell.get()); });
  }
}

}  // namespace opscope
