#include "recorder/slow_runs.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "recorder/ring.h"

namespace opscope {
namespace {

constexpr uint64_t kMaxUsualRunDistance = 256;

// An outlier's magnitude: log2 of its duration divided by the usual duration, rounded down.
int magnitude(const RunRecord& run) {
  return highest_bit(run.duration_ns.get() / std::max<uint64_t>(run.usual_ns.get(), 1) | 1);
}

}  // namespace

SlowRuns::SlowRuns(const Block& block, uint64_t count, bool sampled_is_unusual)
    : block_(block),
      slowest_{0, (count + 3) / 4},
      failures_{slowest_.size, (count + 1) / 4},
      outliers_{slowest_.size + failures_.size, count - slowest_.size - failures_.size},
      unusual_flags_(kNewShape | kFirstRun | (sampled_is_unusual ? uint64_t{kSampled} : 0)),
      threshold_life_(static_cast<Ticks>(kMinuteNs / process_clock().ns_per_tick)),
      decayed_ns_(slowest_.size) {
  taken_.reserve(block.kept.runs.size + 1);
}

void SlowRuns::clear() {
  for (uint64_t slot = 0; slot < block_.kept.runs.size; ++slot) {
    if (block_.kept.runs[slot].id.get()) write(slot, nullptr, 0);
  }
  std::fill(decayed_ns_.begin(), decayed_ns_.end(), 0);
  slowest_threshold_ns_ = 0;
}

void SlowRuns::consider_as_slowest(const RunRecord& run, Ticks end) {
  const double decay = std::exp2(elapsed_ns(std::exchange(decayed_at_, end), end) / -kHalfLifeNs);
  for (double& decayed_ns : decayed_ns_) decayed_ns *= decay;
  const auto weakest = [&] { return std::min_element(decayed_ns_.begin(), decayed_ns_.end()); };
  const auto threshold_ns = [&] {
    return decayed_ns_.empty() ? kAbsent : static_cast<uint64_t>(std::ceil(*weakest()));
  };
  if (run.duration_ns.get() > threshold_ns()) {
    keep(weakest() - decayed_ns_.begin(), run);
    *weakest() = static_cast<double>(run.duration_ns.get());
  }
  slowest_threshold_ns_ = threshold_ns();
}

// Returns the place of the group's oldest run. An empty place has id 0, so it is chosen first.
uint64_t SlowRuns::oldest(Group group) const {
  uint64_t found = group.first;
  for (uint64_t place = group.first; place < group.first + group.size; ++place) {
    if (kept(place).id.get() < kept(found).id.get()) found = place;
  }
  return found;
}

// Returns the place for a new outlier: an empty place if there is one, or else the place of the
// oldest outlier of the most common magnitude.
uint64_t SlowRuns::outlier_to_replace(const RunRecord& newcomer) const {
  uint64_t found = oldest(outliers_);
  if (kept(found).id.get() == 0) return found;
  const uint64_t end = outliers_.first + outliers_.size;
  std::array<uint64_t, 64> counts{};
  ++counts[magnitude(newcomer)];
  for (uint64_t place = outliers_.first; place < end; ++place) ++counts[magnitude(kept(place))];
  const auto rank = [&](uint64_t place) {
    return std::pair(counts[magnitude(kept(place))], ~kept(place).id.get());
  };
  for (uint64_t place = outliers_.first; place < end; ++place) {
    if (rank(place) > rank(found)) found = place;
  }
  return found;
}

void SlowRuns::keep(uint64_t place, const RunRecord& run) {
  // Empty the usual run's slot first, so that the slow run can use the shared events that it held.
  write(2 * place + 1, nullptr, 0);
  write(2 * place, &run, 0);
  if (const RunRecord* usual = find_usual_run(run)) write(2 * place + 1, usual, kUsual);
}

// Finds a recent usual run with the same input shapes as `run`, or returns null. It is kept with
// the slow run because, by the time of a snapshot, the ring may hold no such run to compare with.
const RunRecord* SlowRuns::find_usual_run(const RunRecord& run) const {
  const uint64_t usual_ns = run.usual_ns.get(), newest = run.id.get() - 1;
  if (usual_ns == kAbsent) return nullptr;
  const uint64_t reach =
      std::min(newest - block_.counters[0].oldest_run.get(), kMaxUsualRunDistance);
  const RunRecord* found = nullptr;
  for (uint64_t back = 1; back <= reach; ++back) {
    const RunRecord& other = block_.ring.runs.wrapped(newest - back);
    if (other.shapes_hash.get() == run.shapes_hash.get() && !other.error_bytes.get() &&
        !(other.flags.get() & unusual_flags_) &&
        (other.event_count.get() || !run.event_count.get()) &&
        other.duration_ns.get() <= usual_ns + usual_ns / 4) {
      // Only some runs have a CPU time. If the slow run has one, prefer a usual run that has one
      // too, so that the two can be compared.
      if (run.cpu_ns.get() == kAbsent || other.cpu_ns.get() != kAbsent) return &other;
      if (!found) found = &other;
    }
  }
  return found;
}

// Finds room for a kept run's events. The first choice is the slot's own room. The second choice is
// the first gap in the shared room that is large enough. If neither is large enough, this returns
// the largest room that is available.
SlowRuns::Range SlowRuns::room_for(uint64_t slot, uint64_t events) {
  Range best{slot * block_.kept_slot_events, block_.kept_slot_events};
  if (events <= best.size) return best;
  uint64_t free_from = block_.kept.runs.size * block_.kept_slot_events;
  taken_.assign({{block_.kept.event_operator.size, 0}});
  for (uint64_t other = 0; other < block_.kept.runs.size; ++other) {
    const RunRecord& run = block_.kept.runs[other];
    if (other != slot && run.id.get() && run.events_at.get() >= free_from) {
      taken_.push_back({run.events_at.get(), run.event_count.get()});
    }
  }
  std::sort(taken_.begin(), taken_.end(), [](Range a, Range b) { return a.at < b.at; });
  for (const Range range : taken_) {
    if (best.size < events && range.at - free_from > best.size) {
      best = {free_from, range.at - free_from};
    }
    free_from = range.at + range.size;
  }
  return best;
}

// Copies `run` from the ring into a slot. If `run` is null, this empties the slot.
void SlowRuns::write(uint64_t slot, const RunRecord* run, uint64_t flags) {
  const RunStore &from = block_.ring, &to = block_.kept;
  RunRecord& record = to.runs[slot];
  Cell& version = block_.kept_versions[slot];
  version.announce(version.get() + 1);  // Before any of the slot is overwritten.
  record.id.set(0);
  if (run) {
    for (const auto field : {&RunRecord::started_at_ns, &RunRecord::duration_ns, &RunRecord::thread,
                             &RunRecord::idle_ns, &RunRecord::concurrency, &RunRecord::cpu_ns,
                             &RunRecord::usual_ns, &RunRecord::tag_bytes, &RunRecord::shape_words,
                             &RunRecord::error_bytes, &RunRecord::id}) {
      (record.*field).set((run->*field).get());
    }
    const uint64_t available = run->event_count.get();
    const Range room = room_for(slot, available);
    const uint64_t count = std::min(available, room.size);
    record.flags.set(run->flags.get() | flags | (count < available ? uint64_t{kTruncated} : 0));
    record.events_at.set(room.at);
    record.event_count.set(count);
    const uint64_t first = run->events_at.get() % from.event_operator.size;
    const auto source = [&](uint64_t i) {
      return first + i - (first + i < from.event_operator.size ? 0 : from.event_operator.size);
    };
    uint64_t at = room.at;
    choose_events(
        block_, available, count, [&](uint64_t i) { return from.event_operator[source(i)].get(); },
        [&](uint64_t i) {
          to.event_operator[at].set(from.event_operator[source(i)].get());
          to.event_start_ns[at].set(from.event_start_ns[source(i)].get());
          to.event_duration_ns[at++].set(from.event_duration_ns[source(i)].get());
        });

    record.details_at.set(slot * kMaxDetailWords);
    const uint64_t words = words_for(run->tag_bytes.get()) + run->shape_words.get() +
                           words_for(run->error_bytes.get());
    for (uint64_t i = 0; i < words; ++i) {
      to.details[slot * kMaxDetailWords + i].set(
          from.details.wrapped(run->details_at.get() + i).get());
    }
  }
  version.publish(version.get() + 1);  // Releases the whole slot.
}

}  // namespace opscope
