#include "recorder/writer.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "recorder/upkeep.h"

namespace opscope {
namespace {

// How often the wall clock is read again. This keeps two errors from building up: steps of the wall
// clock, and the error in the measured tick rate.
constexpr int64_t kAnchorLifeNs = 1'000'000'000;
constexpr int64_t kLeaseLifeNs = 100'000'000;

uint8_t stored_share(uint64_t ns, uint64_t duration_ns) {
  return ns == kAbsent ? 0 : 1 + ns * kWholeShare / std::max<uint64_t>(duration_ns, 1);
}

}  // namespace

Writer::Writer(std::unique_ptr<Block> block, std::unique_ptr<Lease> lease, uint64_t session,
               bool timing_slows_runs)
    : block_(std::move(block)),
      lease_(std::move(lease)),
      baseline_(take_over(*block_, session)),
      counters_(block_->counters[0]),
      session_(session),
      pid_(counters_.pid.get()),
      host_(counters_.host.get()),
      first_position_(block_->runs_written()),
      has_fragile_lease_(lease_ && lease_->is_fragile()),
      statistics_(block_->series.totals.items, block_->histograms.counts()),
      side_statistics_(block_->side_totals.items, block_->side_histograms.counts()),
      classes_(*block_),
      ring_(*block_),
      history_(*block_, side_statistics_),
      flights_(*block_),
      slow_runs_(*block_, timing_slows_runs) {
  uint64_t rate;
  std::memcpy(&rate, &process_clock().ns_per_tick, sizeof rate);
  counters_.ns_per_tick.set(rate);
  counters_.anchor_ticks.set(now());
  counters_.may_lose_lock.set(has_fragile_lease_);
  anchor();
}

Writer::~Writer() {
  if (block_->data()) counters_.may_lose_lock.publish(0);
}

void Writer::leave_to_parent() noexcept {
  block_->release();
  if (lease_) lease_->leave_to_parent();
}

bool Writer::keep_lease() noexcept {
  if (!lease_) return true;
  const Ticks ticks = now();
  // A reader tells how long a run has been in flight by the anchor, so it must not be old.
  if (std::abs(difference_ns(anchored_at_, ticks)) > kAnchorLifeNs) anchor();
  if (has_fragile_lease_ && std::abs(difference_ns(renewed_at_, ticks)) > kLeaseLifeNs) {
    renewed_at_ = ticks;
    if (!lease_->renew()) return false;
  }
  return !is_taken();
}

void Writer::prefetch(uint64_t duration_ns) const {
  statistics_.prefetch(kRunSeries, duration_ns);
  history_.prefetch(duration_ns);
  classes_.prefetch(duration_ns);
  opscope::prefetch(&block_->subsets.totals[kTimedRuns]);
  ring_.prefetch();
}

// Adds the run to the ring, and then to the statistics and the history. Last, it offers the run to
// SlowRuns.
void Writer::commit(const Run& run, const Outcome& outcome) {
  const uint64_t ended_at_ns = wall_ns_at(outcome.end);
  if (outcome.flags & kFirstRun) counters_.first_run_ns.set(outcome.duration_ns);
  RunRecord& record = ring_.write(run, statistics_);
  record.id.set(outcome.id);
  record.session.set(session_);
  record.pid.set(pid_);
  record.host.set(host_);
  record.started_at_ns.set(ended_at_ns - outcome.duration_ns);
  record.duration_ns.set(outcome.duration_ns);
  record.cpu_ns.set(outcome.use.cpu_ns);
  record.page_faults.set(outcome.use.page_faults == kAbsent
                             ? 0
                             : std::min<uint64_t>(outcome.use.page_faults + 1, 0xffff));
  record.waiting_share.set(stored_share(outcome.use.waiting_ns, outcome.duration_ns));
  record.throttled_share.set(stored_share(outcome.use.throttled_ns, outcome.duration_ns));
  record.shape_class.set(classes_.class_of(run) + 1);
  record.usual_ns.set(outcome.usual_ns);
  record.flags.add(outcome.flags);
  if (run.flight_) {
    // A run that began in an earlier block must not look as if it were still in flight there.
    run.flight_.record->id.set(run.flight_.owner == &flights_ ? block_->runs_written() + 1 : 0);
  }
  add_to_statistics(run, record, ended_at_ns / kMinuteNs);
  if (outcome.may_be_kept) slow_runs_.consider(record, outcome.end);
}

// This is also what makes the run's record in the ring visible to readers.
void Writer::add_to_statistics(const Run& run, const RunRecord& record, uint64_t minute) {
  const uint64_t duration_ns = record.duration_ns.get();
  const SeqlockWrite change(*block_);
  history_.add(minute, duration_ns);
  // A local copy, so the compiler need not assume that the stores below alias it.
  Statistics statistics = statistics_;
  statistics.begin_change(change.number());
  // The ring holds every event of the run, already converted to nanoseconds.
  if (record.event_count.get() == run.event_count() && duration_ns <= kMaxEventNs) {
    ring_.for_each_event(record,
                         [&](OperatorId op, uint64_t ns) { statistics.add(series_of(op), ns); });
  } else {
    for (const Event* event = run.first_; event != run.next_; ++event) {
      statistics.add(series_of(event->op), run.span_of(*event).duration_ns);
    }
  }
  if (run.overflow_) {
    const uint64_t count = std::min(block_->series_count(), run.overflow_->series_count);
    for (uint64_t series = 0; series < count; ++series) {
      statistics.merge(series, run.overflow_->statistics, series);
    }
  }
  statistics.add(kRunSeries, duration_ns);
  if (run.failed_) statistics.add(block_->subsets.totals[kFailedRuns], duration_ns);
  if (run.timed_) statistics.add(block_->subsets.totals[kTimedRuns], duration_ns);
  if (run.is_replayed_) statistics.add(block_->subsets.totals[kReplayedRuns], duration_ns);
  if (run.is_launch_only_) statistics.add(block_->subsets.totals[kLaunchOnlyRuns], duration_ns);
  Cell* const row = classes_.add(record.shape_class.get() - 1, change.number(), duration_ns);
  if (row && run.timed_) add_to_row(row, run);
}

void Writer::add_to_row(Cell* row, const Run& run) {
  row[kRunSeries].add(1);
  for (const Event* event = run.first_; event != run.next_; ++event) {
    row[series_of(event->op)].add(run.span_of(*event).duration_ns);
  }
  const uint64_t spilled = run.overflow_ ? run.overflow_->series_count : 0;
  for (uint64_t series = 1; series < std::min(block_->series_count(), spilled); ++series) {
    row[series].add(run.overflow_->statistics.total_ns(series));
  }
}

void Writer::clear() {
  const SeqlockWrite change(*block_);
  const uint64_t clears = counters_.clears.get(), cleared = cleared_series(clears + 1);
  side_statistics_.reset_distribution(cleared);
  side_statistics_.merge(cleared, side_statistics_, cleared_series(clears));
  side_statistics_.merge(cleared, statistics_, kRunSeries, baseline_.of(kRunSeries).histogram);
  // A reader that sees the odd value of `clears` treats the rest of this function as done. The odd
  // value also warns a reader that is copying data outside the seqlock. The fence releases the
  // distribution of the cleared runs, which was written above.
  std::atomic_thread_fence(std::memory_order_release);
  counters_.clears.announce(clears + 1);
  for (uint64_t series = 0; series < block_->series_count(); ++series) {
    statistics_.reset_distribution(series, baseline_.of(series).histogram);
  }
  classes_.clear(baseline_);
  if (const uint64_t first = counters_.session_first_minute.get();
      first > counters_.oldest_minute.get()) {
    side_statistics_.reset_distribution(kFirstMinuteSeries + (first - 1) % block_->minutes.size,
                                        baseline_.last_minute);
  }
  finish_clear(*block_);
  history_.resume();
  slow_runs_.resume();
}

// Ties ticks to the wall clock again. It changes `anchor_wall_ns` and never `anchor_ticks`, so the
// two values still match if the process is killed here.
void Writer::anchor() {
  const int64_t wall_ns = process_clock().wall_ns();
  anchored_at_ = now();
  counters_.anchor_wall_ns.set(wall_ns - difference_ns(counters_.anchor_ticks.get(), anchored_at_));
  counters_.used_at_ns.set(wall_ns);
}

uint64_t Writer::wall_ns_at(Ticks ticks) {
  // The difference can be negative: the CPU's counter can go back when the machine is suspended or
  // the process is restored.
  if (std::abs(difference_ns(anchored_at_, ticks)) > kAnchorLifeNs) anchor();
  return counters_.anchor_wall_ns.get() + difference_ns(counters_.anchor_ticks.get(), ticks);
}

}  // namespace opscope
