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

SlowRuns::SlowRuns(const Block& block, bool sampled_is_unusual)
    : block_(block),
      slowest_{0, (block.sizes.slow_runs + 3) / 4},
      failures_{slowest_.size, (block.sizes.slow_runs + 1) / 4},
      outliers_{slowest_.size + failures_.size,
                block.sizes.slow_runs - slowest_.size - failures_.size},
      unusual_flags_(kNewShape | kFirstRun | kCleared |
                     (sampled_is_unusual ? uint64_t{kSampled} : 0)),
      threshold_life_(static_cast<Ticks>(kMinuteNs / process_clock().ns_per_tick)),
      decayed_ns_(slowest_.size) {
  taken_.reserve(block.kept.runs.size + 1);
  resume();
}

// The runs that the block has now are from earlier sessions. They compete for only half of the
// places of the slowest. So this session's own profile has slowest runs too.
void SlowRuns::resume() {
  const auto wall_ns = static_cast<double>(process_clock().wall_ns());
  for (uint64_t place = 0; place < slowest_.size; ++place) {
    const double age_ns =
        std::max(wall_ns - static_cast<double>(kept(place).started_at_ns.get()), 0.0);
    const auto duration_ns =
        static_cast<double>(std::min(kept(place).duration_ns.get(), kMaxEventNs));
    decayed_ns_[place] = serial(place) ? duration_ns * std::exp2(age_ns / -kHalfLifeNs) + 1 : 0;
  }
  const auto is_weaker = [](double one, double other) {
    return one > 1 && (other <= 1 || one < other);
  };
  const auto held =
      std::count_if(decayed_ns_.begin(), decayed_ns_.end(), [](double ns) { return ns > 1; });
  for (uint64_t left = held; left > slowest_.size / 2; --left) {
    // Still above an empty place, which is filled first.
    *std::min_element(decayed_ns_.begin(), decayed_ns_.end(), is_weaker) = 1;
  }
  decayed_at_ = now();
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

// Returns the place of the group's oldest run. An empty place has the serial 0, so it is chosen
// first.
uint64_t SlowRuns::oldest(Group group) const {
  uint64_t found = group.first;
  for (uint64_t place = group.first; place < group.first + group.size; ++place) {
    if (serial(place) < serial(found)) found = place;
  }
  return found;
}

// Returns the place for a new outlier: an empty place if there is one, or else the place of the
// oldest outlier of the most common magnitude.
uint64_t SlowRuns::outlier_to_replace(const RunRecord& newcomer) const {
  uint64_t found = oldest(outliers_);
  if (serial(found) == 0) return found;
  const uint64_t end = outliers_.first + outliers_.size;
  std::array<uint64_t, 64> counts{};
  ++counts[magnitude(newcomer)];
  for (uint64_t place = outliers_.first; place < end; ++place) ++counts[magnitude(kept(place))];
  const auto rank = [&](uint64_t place) {
    return std::pair(counts[magnitude(kept(place))], ~serial(place));
  };
  for (uint64_t place = outliers_.first; place < end; ++place) {
    if (rank(place) > rank(found)) found = place;
  }
  return found;
}

void SlowRuns::keep(uint64_t place, const RunRecord& run) {
  // Remove the old usual run first, so that the slow run can use the spare events that it held.
  remove_kept_run(block_, 2 * place + 1);
  write(2 * place, block_.runs_written(), 0);
  // By the time of a snapshot, the ring may hold no run to compare with. So one is kept too.
  if (const uint64_t usual = find_usual_run(run, Alike::kInShapes))
    write(2 * place + 1, usual, kUsual);
}

const RunRecord* SlowRuns::usual_run_for(const RunRecord& run) const {
  if (!is_outlier(run.duration_ns.get(), run.usual_ns.get())) return nullptr;
  for (const Alike alike : {Alike::kInShapes, Alike::kInSize}) {
    if (const uint64_t serial = find_usual_run(run, alike)) {
      return &block_.ring.runs.wrapped(serial - 1);
    }
  }
  return nullptr;
}

// Finds a recent usual run of this session that is like `run`. Returns its serial, or 0. Runs are
// alike in size if they have the same shape class, and about the same usual duration.
uint64_t SlowRuns::find_usual_run(const RunRecord& run, Alike alike) const {
  const uint64_t usual_ns = run.usual_ns.get(), newest = block_.runs_written() - 1;
  if (usual_ns == kAbsent) return 0;
  const Counters& counters = block_.counters[0];
  const uint64_t first = std::max(counters.oldest_run.get(), counters.session_first_run.get());
  uint64_t found = 0;
  for (uint64_t back = 1; back <= std::min(newest - first, kMaxUsualRunDistance); ++back) {
    const RunRecord& other = block_.ring.runs.wrapped(newest - back);
    const bool is_alike = alike == Alike::kInShapes
                              ? other.shapes_hash.get() == run.shapes_hash.get()
                              : other.shape_class.get() == run.shape_class.get() &&
                                    other.duration_ns.get() >= usual_ns - usual_ns / 4;
    if (is_alike && !other.error_bytes.get() && !(other.flags.get() & unusual_flags_) &&
        (other.event_count.get() || !run.event_count.get()) &&
        other.duration_ns.get() <= usual_ns + usual_ns / 4) {
      // Only some runs have a CPU time. If the slow run has one, prefer a usual run that has one
      // too, so that the two can be compared.
      if (run.cpu_ns.get() == kAbsent || other.cpu_ns.get() != kAbsent) return newest - back + 1;
      if (!found) found = newest - back + 1;
    }
  }
  return found;
}

// Finds room for a kept run's events. The first choice is the record's own room. The second choice
// is the first gap in the spare events that is large enough. If neither is large enough, this
// returns the largest room that is available.
SlowRuns::Range SlowRuns::room_for(uint64_t index, uint64_t events) {
  Range best{index * block_.sizes.kept_events, block_.sizes.kept_events};
  if (events <= best.size) return best;
  uint64_t free_from = block_.kept.runs.size * block_.sizes.kept_events;
  taken_.assign({{block_.kept.events.size, 0}});
  for (uint64_t other = 0; other < block_.kept.runs.size; ++other) {
    const RunRecord& run = block_.kept.runs[other];
    if (other != index && block_.kept_serials[other].get() && run.events_at.get() >= free_from) {
      taken_.push_back({run.events_at.get(), run.event_count.get()});
    }
  }
  std::sort(taken_.begin(), taken_.end(), [](Range a, Range b) { return a.at < b.at; });
  for (const Range range : taken_) {
    if (best.size < events && range.at > free_from + best.size) {
      best = {free_from, range.at - free_from};
    }
    free_from = std::max(free_from, range.at + range.size);
  }
  return best;
}

// Copies the run with this serial from the ring into a record of Block::kept.
void SlowRuns::write(uint64_t index, uint64_t serial, uint64_t flags) {
  const RunStore &from = block_.ring, &to = block_.kept;
  const RunRecord& run = from.runs.wrapped(serial - 1);
  RunRecord& record = to.runs[index];
  Cell& version = block_.kept_versions[index];
  version.announce(version.get() + 1);  // Before any of the record is overwritten.
  block_.kept_serials[index].set(serial);
  RunRecord::for_each_field(
      [&](const char*, auto field, size_t) { (record.*field).set((run.*field).get()); });

  const uint64_t available = run.event_count.get();
  const Range room = room_for(index, available);
  const uint64_t count = std::min(available, room.size);
  record.flags.add(flags | (count < available ? kTruncated & ~run.flags.get() : 0));
  record.events_at.set(room.at);
  record.event_count.set(count);
  const uint64_t first = run.events_at.get() % from.events.size;
  const auto source = [&](uint64_t i) -> const PackedEvent& {
    return from.events[first + i - (first + i < from.events.size ? 0 : from.events.size)];
  };
  uint64_t at = room.at;
  choose_events(
      block_, available, count, [&](uint64_t i) { return operator_in(source(i)); },
      [&](uint64_t i) {
        to.events[at].first.set(source(i).first.get());
        to.events[at++].second.set(source(i).second.get());
      });

  record.details_at.set(index * kMaxDetailWords);
  for (uint64_t i = 0; i < detail_words_of(run); ++i) {
    to.details[index * kMaxDetailWords + i].set(
        from.details.wrapped(run.details_at.get() + i).get());
  }
  version.publish(version.get() + 1);  // Releases the whole record.
}

}  // namespace opscope
