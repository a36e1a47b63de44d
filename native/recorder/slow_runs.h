// Keeps a few slow runs long after the ring has overwritten them. They are kept in three groups, so
// that one kind of run cannot crowd out another:
//   slowest   The longest runs. A kept run's duration is weighted by a decay that halves it every
//             two hours, so warm-up runs and old spikes are replaced in time.
//   failures  The latest failed runs. A failed run may also be among the slowest. It is not kept as
//             an outlier, unless this group has no room at all.
//   outliers  Runs that took at least twice the usual duration for the size of their inputs. A new
//             outlier is always kept. It replaces the oldest outlier of the most common magnitude,
//             so neither old spikes nor a stream of small spikes can push out a rare stall.
// A "place" in a group is two records of Block::kept: one for the slow run and one for its usual
// run.
#pragma once

#include <cstdint>
#include <vector>

#include "recorder/block.h"
#include "recorder/clock.h"
#include "recorder/history.h"

namespace opscope {

// After this long, the duration of a kept run counts for half when the slowest are chosen.
constexpr double kHalfLifeNs = 120.0 * kMinuteNs;

inline bool is_outlier(uint64_t duration_ns, uint64_t usual_ns) {
  return duration_ns / 2 >= usual_ns;
}

// Empties one record of Block::kept. This also mends a record whose writer was killed.
inline void remove_kept_run(const Block& block, uint64_t index) {
  Cell& version = block.kept_versions[index];
  version.announce(version.get() | 1);
  block.kept_serials[index].set(0);
  version.publish(version.get() + 1);
}

// Only one thread at a time may use a SlowRuns. Only its constructor allocates memory.
class SlowRuns {
 public:
  SlowRuns(const Block& block, bool sampled_is_unusual);

  // Keeps `run` if it belongs in one of the groups. `run` must be the newest run in the ring.
  void consider(const RunRecord& run, Ticks end) {
    const uint64_t duration_ns = run.duration_ns.get();
    if (duration_ns > slowest_threshold_ns_ || end - decayed_at_ > threshold_life_)
      consider_as_slowest(run, end);
    if (run.error_bytes.get() && failures_.size) return keep(oldest(failures_), run);
    if (is_outlier(duration_ns, run.usual_ns.get()) && outliers_.size)
      keep(outlier_to_replace(run), run);
  }

  // Returns a run in the ring to compare an outlier with, or null. `run` must be the newest run. If
  // no recent run had just its shapes, one of about its size will do.
  const RunRecord* usual_run_for(const RunRecord& run) const;

  // Reads again which runs the block keeps, after some were removed.
  void resume();

 private:
  struct Group {
    uint64_t first, size;
  };
  struct Range {
    uint64_t at, size;
  };

  const RunRecord& kept(uint64_t place) const { return block_.kept.runs[2 * place]; }
  uint64_t serial(uint64_t place) const { return block_.kept_serials[2 * place].get(); }
  void consider_as_slowest(const RunRecord& run, Ticks end);
  uint64_t oldest(Group group) const;
  uint64_t outlier_to_replace(const RunRecord& newcomer) const;

  void keep(uint64_t place, const RunRecord& run);
  enum class Alike { kInShapes, kInSize };
  uint64_t find_usual_run(const RunRecord& run, Alike alike) const;
  void write(uint64_t index, uint64_t serial, uint64_t flags);
  Range room_for(uint64_t index, uint64_t events);

  const Block& block_;
  const Group slowest_, failures_, outliers_;
  const uint64_t unusual_flags_;
  // The duration that a run must exceed to be among the slowest. It falls as the kept durations
  // decay, so it is also computed again once it is older than `threshold_life_`.
  uint64_t slowest_threshold_ns_ = 0;
  const Ticks threshold_life_;
  // The decayed duration of each of the slowest runs, as of `decayed_at_`. That time is in ticks,
  // because the wall clock can jump.
  std::vector<double> decayed_ns_;
  Ticks decayed_at_ = 0;
  std::vector<Range> taken_;  // Temporary storage for `room_for`.
};

}  // namespace opscope
