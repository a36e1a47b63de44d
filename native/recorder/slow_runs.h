// Keeps a few runs long after the ring has overwritten them. The slots are in three groups, so
// that no kind of run can crowd out another:
//   slowest   by duration, which counts for half every two hours, so warm-up and old spikes fade
//   failures  the latest. One may be among the slowest too, but is never an outlier
//   outliers  runs that took at least twice what is usual for their inputs' size. A new one always
//             gets in, in place of the oldest of the most common magnitude, so that neither old
//             spikes nor a stream of small ones push out a rare stall.
#pragma once

#include <cstdint>
#include <vector>

#include "recorder/block.h"
#include "recorder/clock.h"
#include "recorder/history.h"

namespace opscope {

// After this long, the duration of a kept run counts for half when the slowest are chosen.
constexpr double kHalfLifeNs = 120.0 * kMinuteNs;

inline bool is_outlier(const RunRecord& run) {
  return run.duration_ns.get() / 2 >= run.usual_ns.get();
}

// One thread at a time may use it. After its constructor it allocates nothing.
class SlowRuns {
 public:
  SlowRuns(const Block& block, uint64_t count, bool sampled_is_unusual = false);

  // `run` is the newest in the ring.
  void consider(const RunRecord& run, Ticks end) {
    const uint64_t duration_ns = run.duration_ns.get();
    if (duration_ns > slowest_bar_ns_ || end - faded_at_ > bar_life_) consider_as_slowest(run, end);
    if (run.error_bytes.get() && failures_.size) return keep(oldest(failures_), run);
    if (is_outlier(run) && outliers_.size) keep(commonest(run), run);
  }

  void clear();

 private:
  struct Group {
    uint64_t first, size;
  };
  struct Range {
    uint64_t at, size;
  };

  const RunRecord& kept(uint64_t place) const { return block_.kept.runs[2 * place]; }
  void consider_as_slowest(const RunRecord& run, Ticks end);
  uint64_t oldest(Group group) const;
  uint64_t commonest(const RunRecord& newcomer) const;

  void keep(uint64_t place, const RunRecord& run);
  const RunRecord* usual_beside(const RunRecord& run) const;
  void write(uint64_t slot, const RunRecord* run, uint64_t flags);
  Range room_for(uint64_t slot, uint64_t events);

  const Block& block_;
  const Group slowest_, failures_, outliers_;
  const uint64_t unusual_flags_;
  // What a run must exceed to be among the slowest. It sinks, so it is worked out anew at times.
  uint64_t slowest_bar_ns_ = 0;
  const Ticks bar_life_;
  // What each of the slowest counted for at `faded_at_`. In ticks, because the wall clock steps.
  std::vector<double> faded_ns_;
  Ticks faded_at_ = 0;
  std::vector<Range> taken_;  // Only to work in.
};

}  // namespace opscope
