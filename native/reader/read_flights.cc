// Reads the runs that have not ended, and adds them to the kept runs. Such a run is abandoned if
// its process has died, and otherwise still in flight.
#include <algorithm>
#include <cstring>
#include <optional>

#include "reader/reading.h"
#include "reader/store_copy.h"
#include "recorder/run.h"

namespace opscope {
namespace {

// Throws if two times are centuries apart, because their difference in nanoseconds would overflow.
void check_near(Ticks one, Ticks other, double ns_per_tick) {
  if (!(ns_per_tick > 0 && ns_per_tick <= 1000) ||
      static_cast<double>(std::min(one - other, other - one)) * ns_per_tick > 0x1p62) {
    throw DamagedBlock("the recording's clock is unsound");
  }
}

// A copy of one flight. It may be torn, so nothing is checked until the caller knows that it is
// not.
struct FlightCopy {
  FlightCopy(const Reading& reading, uint64_t number, uint64_t state) {
    const BlockView& block = reading.block;
    FlightRecord::for_each_field([&](const std::string& name, auto field, size_t) {
      const bool is_optional =
          name == "usual_ns" || name == "reached" || name == "thread" || name == "concurrency";
      (record.*field).set(block.array("flight." + name, is_optional ? kAbsent : 0).get(number));
    });
    FlightOwner::for_each_field([&](const std::string& name, auto field, size_t) {
      (owner.*field)
          .set(state == kLeftBehind ? block.array("flight.owner." + name, kAbsent).get(number)
                                    : block.counter(name, kAbsent).get(0));
    });
    const uint64_t rate = owner.ns_per_tick.get(), flights = block.array("flight.is_active").size();
    std::memcpy(&ns_per_tick, &rate, sizeof rate);
    const ArrayView words = block.array("flight.details");
    if (!words.size()) {
      record.tag_bytes.set(0);
      record.shape_words.set(0);
    }
    record.flags.set(words.size() ? record.flags.get() & kTraced : 0);
    const uint64_t share = words.size() / flights;
    const uint64_t wanted = words_for(record.tag_bytes.get()) + record.shape_words.get() +
                            trace_id_words(record.flags.get());
    is_too_large = record.tag_bytes.get() > kTagBytes || wanted > share;
    if (!is_too_large) append(details, words, number * share, wanted);
  }

  FlightRecord record{};
  FlightOwner owner{};
  Column details;
  double ns_per_tick;
  bool is_too_large;
};

// Returns the events of a flight's latest run, and whether they fill the flight.
std::pair<std::vector<Event>, bool> events_of(Reading& reading, uint64_t number, Ticks start) {
  const BlockView& block = reading.block;
  const ArrayView starts = block.array("flight.event.start"),
                  ends = block.array("flight.event.end");
  const ArrayView operators = block.array("flight.event.op", kAbsent);
  const ArrayView kinds = block.array("flight.event.is_duration");
  const uint64_t share = starts.size() / block.array("flight.is_active").size();
  std::vector<Event> events;
  for (uint64_t at = number * share; events.size() < share; ++at) {
    if (starts.get(at) < start || operators.get(at) >= reading.series_count() - 1) break;
    events.push_back({starts.get(at), ends.get(at), static_cast<OperatorId>(operators.get(at)),
                      static_cast<uint32_t>(kinds.get(at))});
  }
  // Without loops, a run that has an event for every operator is complete.
  const bool is_full = events.size() == share && (share > block.array("operator.parent").size() ||
                                                  block.array("sizes.spare_events", 1).get(0));
  return {std::move(events), is_full};
}

void add_run(Reading& reading, StoreCopy& kept, const FlightCopy& flight,
             const std::vector<Event>& events, uint64_t flags) {
  if (flight.is_too_large) throw DamagedBlock("the recording claims too much of a run in flight");
  const FlightRecord& record = flight.record;
  const Ticks start = record.start.get(), anchor = flight.owner.anchor_ticks.get();
  check_near(anchor, start, flight.ns_per_tick);
  const uint64_t started_at_ns =
      flight.owner.anchor_wall_ns.get() + difference_ns(anchor, start, flight.ns_per_tick);

  // An abandoned run lasts until the latest end of an event.
  uint64_t duration_ns = 0;
  for (const Event& event : events) {
    check_near(start, event.start, flight.ns_per_tick);
    if (!event.is_duration) check_near(start, event.end, flight.ns_per_tick);
    const Span span = span_within(start, event, flight.ns_per_tick);
    duration_ns = std::max(duration_ns, (span.start_ns & ~kStartUnknown) + span.duration_ns);
    if (!reading.request.status_only) kept.add_event(event.op, span);
  }
  for (const int64_t word : flight.details) kept.add_word(word);

  kept.add_blank_record();
  // The run may have reached an operator that is newer than this snapshot, or that is in the
  // session's next block.
  const bool is_new = record.reached.get() >= reading.series_count() - 1;
  kept.run("reached").push_back(is_new ? kAbsent : record.reached.get());
  for (const auto& [name, value] : std::initializer_list<std::pair<const char*, uint64_t>>{
           {"session", flight.owner.session.get()},
           {"pid", flight.owner.pid.get()},
           {"host", flight.owner.host.get()},
           {"thread", record.thread.get()},
           {"concurrency", record.concurrency.get()},
           {"usual_ns", flags & kInFlight ? record.usual_ns.get() : kAbsent},
           {"tag_bytes", record.tag_bytes.get()},
           {"shape_words", record.shape_words.get()},
           {"started_at_ns", started_at_ns},
           {"duration_ns", duration_ns},
           {"event_count", reading.request.status_only ? 0 : events.size()},
           {"flags", flags | record.flags.get()}}) {
    kept.run(name).back() = value;
  }
}

}  // namespace

void read_flights(Reading& reading) {
  const BlockView& block = reading.block;
  const ArrayView states = block.array("flight.is_active"), starts = block.array("flight.start");
  const ArrayView session = block.counter("session");
  if (states.size() > 1024) throw DamagedBlock("the recording claims too many runs in flight");
  if (!starts.size() || !block.counter("ns_per_tick").size()) return;
  StoreCopy kept(reading, "kept.");
  for (uint64_t number = 0; number < states.size(); ++number) {
    // The second attempt is for a flight that the next session has just set aside.
    for (int attempt = 0; attempt < 2; ++attempt) {
      const uint64_t owner = session.acquire(), state = states.acquire(number);
      if (state == kFree) break;
      const FlightCopy flight(reading, number, state);
      const Ticks start = flight.record.start.get();
      const bool is_abandoned = state == kLeftBehind || reading.request.dead_session == owner;
      // A live run that has an id is being committed.
      const uint64_t last_id = is_abandoned ? reading.counter("runs_written") : kAbsent - 1;
      if (state != kLeftBehind && flight.record.id.get() <= last_id) break;
      const auto [events, is_full] =
          is_abandoned ? events_of(reading, number, start) : std::pair(std::vector<Event>(), false);
      if (states.recheck(number) != state || starts.get(number) != start || session.get(0) != owner)
        continue;
      add_run(reading, kept, flight, events,
              (is_abandoned ? kAbandoned : kInFlight) | (is_full ? uint64_t{kTruncated} : 0));
      break;
    }
  }
}

}  // namespace opscope
