#include "recorder/recorder.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <new>
#include <system_error>
#include <utility>

#include "recorder/text.h"

namespace opscope {
namespace {

constexpr size_t kMaxSpareRuns = 64;
// How often the wall clock is read again. This keeps two errors from building up: steps of the wall
// clock, and the error in the measured tick rate.
constexpr int64_t kAnchorLifeNs = 1'000'000'000;
// For this many runs after an outlier, CPU time is measured for shorter runs too; see run.cc.
// Whatever kept a thread off the CPU tends to happen again. CPU throttling repeats every 100 ms.
constexpr uint64_t kRunsAfterOutlier = 1000;
constexpr const char* kOutOfMemory = "there was not enough memory to record a run";

}  // namespace

// The writer's side of the block's seqlock. While a SeqlockWrite exists, the sequence is odd, which
// tells readers to retry. The odd value is announced before anything changes. The even value then
// publishes all the changes, and also the run that was written to the ring before them.
class Recorder::SeqlockWrite {
 public:
  explicit SeqlockWrite(Recorder& recorder) : sequence_(recorder.block_.counters[0].sequence) {
    sequence_.announce(sequence_.get() + 1);
    recorder.statistics_.begin_change(sequence_.get());
  }
  ~SeqlockWrite() { sequence_.publish(sequence_.get() + 1); }

 private:
  Cell& sequence_;
};

Recorder::Recorder(uint64_t operator_capacity, uint64_t buffer_events, uint64_t sample_every,
                   uint64_t slow_runs, bool timing_slows_runs)
    : sample_every_(std::max<uint64_t>(sample_every, 1)),
      timing_slows_runs_(timing_slows_runs),
      block_({std::max<uint64_t>(operator_capacity, 1), std::max<uint64_t>(buffer_events, 1),
              slow_runs}),
      statistics_(block_.totals.items, block_.histograms.counts()),
      side_statistics_(block_.side_totals.items, block_.side_histograms.counts()),
      ring_(block_),
      history_(block_, side_statistics_),
      slow_runs_(block_, slow_runs, timing_slows_runs),
      operators_(block_) {
  start_clock();
  spare_runs_.reserve(kMaxSpareRuns);
  ForkGuard::add(this);
}

Recorder::~Recorder() { ForkGuard::remove(this); }

void Recorder::move_to_file(int descriptor) {
  std::lock_guard lock(mutex_);
  if (lost_) throw std::system_error(std::make_error_code(std::errc::not_enough_memory));
  if (in_file_) throw std::system_error(std::make_error_code(std::errc::device_or_resource_busy));
  // The move is safe with runs in flight. They have no flight in the block, so they write only to
  // their own memory.
  block_.move_to_file(descriptor);
  in_file_ = true;
  free_flights_ = (uint64_t{1} << block_.flights.size) - 1;
}

Run* Recorder::begin() noexcept {
  const uint64_t thread = native_thread_id();
  std::lock_guard lock(mutex_);
  if (paused_ || lost_) return nullptr;
  Run* const run = take_run();
  if (!run) {
    note_fault_locked(kOutOfMemory);
    return nullptr;
  }
  run->thread_ = thread;
  run->forks_ = fork_count();
  run->serial_ = runs_begun_++;
  run->follows_outlier_ = run->serial_ < cpu_time_until_;
  run->follows_another_ = has_run_;
  run->idle_since_.reset();
  if (in_flight_.size() == 1) run->idle_since_ = std::exchange(last_end_, 0);
  if (free_flights_) {
    const int flight = highest_bit(free_flights_);
    free_flights_ ^= uint64_t{1} << flight;
    run->take_flight(flight);
  }
  // A run's concurrency is the largest number of runs that were in flight at once during it. An
  // older run's concurrency is never less than a newer run's, so the loop can stop early.
  run->concurrency_ = 0;
  for (auto other = in_flight_.rbegin();
       other != in_flight_.rend() && (*other)->concurrency_ < in_flight_.size(); ++other) {
    (*other)->concurrency_ = in_flight_.size();
    if ((*other)->flight_) block_.flights[*(*other)->flight_].concurrency.set(in_flight_.size());
  }
  run->timed_ = until_sample_ == 0;
  until_sample_ = (run->timed_ ? sample_every_ : until_sample_) - 1;
  has_run_ = true;
  return run;
}

Run* Recorder::take_run() try {
  if (spare_runs_.empty()) spare_runs_.push_back(std::make_unique<Run>(block_, usual_));
  in_flight_.push_back(spare_runs_.back().get());
  Run* const run = spare_runs_.back().release();
  spare_runs_.pop_back();
  return run;
} catch (const std::bad_alloc&) {
  return nullptr;
}

void Recorder::end(Run* finished, Ticks end) noexcept {
  if (!finished) return;
  std::unique_ptr<Run> run(finished);
  const uint64_t cpu_ns = run->cpu_ns_until(end);
  std::lock_guard lock(mutex_);
  // A run that began before a fork is recorded only by the parent process.
  if (run->forks_ != fork_count()) return;
  if (run->key_) forget_key(finished);
  in_flight_.erase(std::find(in_flight_.begin(), in_flight_.end(), finished));
  if (paused_) set_switches();
  // Runs may get the lock in a different order than they ended.
  last_end_ = std::max(last_end_, end);
  commit(*run, end, cpu_ns);
  if (run->flight_) {
    block_.flights[*run->flight_].is_active.set(0);
    free_flights_ |= uint64_t{1} << *run->flight_;
  }
  if (run->lost_events_ || run->lost_details_) note_fault_locked(kOutOfMemory);
  run->reset();
  if (spare_runs_.size() < kMaxSpareRuns) spare_runs_.push_back(std::move(run));
}

// Adds a finished run to the ring (Ring::write, in ring.cc) and then to the statistics and the
// history (`count`). Last, it offers the run to SlowRuns. The caller holds the lock.
void Recorder::commit(const Run& run, Ticks end, uint64_t cpu_ns) {
  const uint64_t duration_ns = elapsed_ns(run.start_.get(), end);
  // A real model evicts all of this data, so each access is a cache miss and a TLB miss.
  // Prefetching lets the misses overlap.
  statistics_.prefetch(kRunSeries, duration_ns);
  history_.prefetch(duration_ns);
  prefetch(&block_.subsets[kTimedRuns]);
  ring_.prefetch();
  const uint64_t ended_at_ns = wall_ns_at(end);
  const bool is_first = block_.counters[0].first_run_ns.get() == kAbsent;
  if (is_first) block_.counters[0].first_run_ns.set(duration_ns);

  RunRecord& record = ring_.write(run, statistics_);
  record.started_at_ns.set(ended_at_ns - duration_ns);
  record.duration_ns.set(duration_ns);
  record.cpu_ns.set(cpu_ns == kAbsent ? kAbsent : std::min(cpu_ns, duration_ns));
  const bool is_slowed_by_timing = run.timed_ && timing_slows_runs_;
  record.usual_ns.set(is_slowed_by_timing ? kAbsent : usual_.ns(run.elements_));
  if (is_slowed_by_timing || (run.timed_ && sample_every_ > 1)) record.flags.add(kSampled);
  if (is_first) record.flags.add(kFirstRun);
  if (is_outlier(record)) cpu_time_until_ = runs_begun_ + kRunsAfterOutlier;
  // A failed run may not have warmed anything up, so nothing is learnt from it.
  if (!run.failed_) {
    // A run that timing slows takes a different path through the runtime. That path warms up for
    // each shape separately, so the shape counts as new once on each path.
    if (usual_.is_new(run.shapes_hash_ + is_slowed_by_timing) && !is_first)
      record.flags.add(kNewShape);
    if (!is_slowed_by_timing) usual_.learn(run.elements_, duration_ns);
  }
  if (run.flight_) block_.flights[*run.flight_].id.set(record.id.get());

  add_to_statistics(run, record, ended_at_ns / kMinuteNs);
  if (!is_slowed_by_timing) slow_runs_.consider(record, end);
}

// Adds the run to the history and the statistics. This is also what makes the run's record in the
// ring visible to readers.
void Recorder::add_to_statistics(const Run& run, const RunRecord& record, uint64_t minute) {
  const uint64_t duration_ns = record.duration_ns.get();
  const SeqlockWrite change(*this);
  history_.add(minute, duration_ns);
  // A local copy, so the compiler need not assume that the stores below alias it.
  Statistics statistics = statistics_;
  // The ring holds every event of the run, already converted to nanoseconds.
  if (record.event_count.get() == run.event_count()) {
    ring_.for_each_event(record,
                         [&](OperatorId op, uint64_t ns) { statistics.add(series_of(op), ns); });
  } else {
    for (const Event* event = run.first_; event != run.next_; ++event) {
      statistics.add(series_of(event->op), run.span_of(*event).duration_ns);
    }
  }
  if (run.overflow_) {
    for (uint64_t series = 0; series <= block_.counters[0].operators.get(); ++series) {
      statistics.merge(series, run.overflow_->statistics, series);
    }
  }
  statistics.add(kRunSeries, duration_ns);
  if (run.failed_) statistics.add(block_.subsets[kFailedRuns], duration_ns);
  if (run.timed_) statistics.add(block_.subsets[kTimedRuns], duration_ns);
}

void Recorder::start_clock() {
  Counters& counters = block_.counters[0];
  uint64_t rate;
  std::memcpy(&rate, &process_clock().ns_per_tick, sizeof rate);
  counters.ns_per_tick.set(rate);
  counters.anchor_ticks.set(now());
  anchor();
}

// Ties ticks to the wall clock again. It changes `anchor_wall_ns` and never `anchor_ticks`, so the
// two values still match if the process is killed here.
void Recorder::anchor() {
  Counters& counters = block_.counters[0];
  const int64_t wall_ns = process_clock().wall_ns();
  anchored_at_ = now();
  counters.anchor_wall_ns.set(wall_ns - difference_ns(counters.anchor_ticks.get(), anchored_at_));
}

uint64_t Recorder::wall_ns_at(Ticks ticks) {
  const Counters& counters = block_.counters[0];
  // The difference can be negative: the CPU's counter can go back when the machine is suspended or
  // the process is restored.
  if (std::abs(difference_ns(anchored_at_, ticks)) > kAnchorLifeNs) anchor();
  return counters.anchor_wall_ns.get() + difference_ns(counters.anchor_ticks.get(), ticks);
}

void Recorder::set_key(Run* run, uintptr_t key) noexcept {
  std::lock_guard lock(mutex_);
  if (!run || run->forks_ != fork_count()) return;
  try {
    if (const auto found = keyed_runs_.find(key); found == keyed_runs_.end()) {
      keyed_runs_.emplace(key, std::vector{run});
    } else {
      // The first run with this key receives the events of all runs with this key. So the other
      // runs count as timed exactly when the first run is timed.
      std::vector<Run*>& runs = found->second;
      runs.front()->shares_key_ = run->shares_key_ = true;
      run->timed_ = runs.front()->timed_;
      runs.push_back(run);
    }
    run->key_ = key;
    count_keys();
  } catch (const std::bad_alloc&) {
    run->lost_events_ = true;
  }
}

Run* Recorder::keyed_run(uintptr_t key) {
  const auto found = keyed_runs_.find(key);
  return found != keyed_runs_.end() && found->second.front()->timed_ ? found->second.front()
                                                                     : nullptr;
}

void Recorder::reach_by_key(uintptr_t key, OperatorId op) noexcept {
  std::lock_guard lock(mutex_);
  if (Run* const run = keyed_run(key); run && !run->shares_key_) run->reach(op);
}

void Recorder::add_by_key(uintptr_t key, OperatorId op, Ticks start, Ticks end) noexcept {
  std::lock_guard lock(mutex_);
  if (Run* const run = keyed_run(key)) run->add(op, start, end);
}

void Recorder::forget_key(Run* run) {
  const auto found = keyed_runs_.find(*run->key_);
  std::vector<Run*>& runs = found->second;
  runs.erase(std::find(runs.begin(), runs.end(), run));
  if (runs.empty()) keyed_runs_.erase(found);
  count_keys();
}

// Relaxed: the count only tells a hook whether to take the lock. It publishes no other data.
void Recorder::count_keys() { keyed_count_.store(keyed_runs_.size(), std::memory_order_relaxed); }

template <class Edit>
void Recorder::edit_table(Edit edit) noexcept {
  std::lock_guard lock(mutex_);
  try {
    if (!lost_) edit();
  } catch (const std::exception& error) {
    note_fault_locked(error.what());
  }
}

OperatorId Recorder::add_operator(const OperatorDescription& description) noexcept {
  OperatorId op = kNoOperator;
  edit_table([&] { op = operators_.add(description); });
  return op;
}

void Recorder::first_seen(OperatorId op, const std::vector<InputDescription>& inputs) noexcept {
  edit_table([&] { operators_.first_seen(op, inputs); });
}

void Recorder::set_metadata(const std::string& about) noexcept {
  edit_table([&] { operators_.set_metadata(about); });
}

void Recorder::add_switch(Cell* word, uint64_t bypass) {
  std::lock_guard lock(mutex_);
  switches_.emplace(word, Switch{word->get(), bypass});
  if (paused_) set_switches();
}

void Recorder::remove_switch(Cell* word) noexcept {
  std::lock_guard lock(mutex_);
  switches_.erase(word);
}

// The stores are relaxed, because a runtime that reads a switch at this moment works with either
// value. A run that needs its hooks begins later, under the same lock, and so sees the new value.
void Recorder::set_switches() {
  const bool is_bypassed = paused_ && in_flight_.empty();
  for (const auto& [word, values] : switches_) {
    word->set(is_bypassed ? values.bypass : values.recording);
  }
}

void Recorder::pause() {
  std::lock_guard lock(mutex_);
  paused_ = true;
  set_switches();
}

void Recorder::resume() {
  std::lock_guard lock(mutex_);
  // The model may have run during the pause, so the next run's idle time is unknown.
  if (paused_) has_run_ = false;
  paused_ = false;
  set_switches();
}

void Recorder::clear() {
  std::lock_guard lock(mutex_);
  if (lost_) return;
  Counters& counters = block_.counters[0];
  const SeqlockWrite change(*this);
  const uint64_t clears = counters.clears.get(), cleared = cleared_series(clears + 1);
  side_statistics_.reset_distribution(cleared);
  side_statistics_.merge(cleared, side_statistics_, cleared_series(clears));
  side_statistics_.merge(cleared, statistics_, kRunSeries);
  // A reader that sees the odd value of `clears` treats the rest of this function as done. The odd
  // value also warns a reader that is copying data outside the seqlock. The fence releases the
  // distribution of the cleared runs, which was written above.
  std::atomic_thread_fence(std::memory_order_release);
  counters.clears.announce(clears + 1);
  const uint64_t series_count = counters.operators.get() + 1;
  for (uint64_t series = 0; series < series_count; ++series) statistics_.reset_distribution(series);
  set_marks(block_.cleared_totals.items, block_.totals.items, series_count);
  set_marks(block_.cleared_subsets.items, block_.subsets.items, kSubsets);
  counters.oldest_run.set(block_.runs_written());
  history_.clear();
  slow_runs_.clear();
  until_sample_ = 0;
  counters.clears.publish(clears + 2);  // Releases all the stores above.
}

// Starts an empty recording in the child of a fork. The runs that other threads had in flight are
// leaked, because those threads do not exist in the child and will never end them.
void Recorder::restart_in_child() {
  threads_.forget_other_threads();
  keyed_runs_.clear();
  count_keys();
  for (Run* run : in_flight_) run->detach_after_fork();
  in_flight_.clear();
  if (paused_) set_switches();
  has_run_ = in_file_ = false;
  until_sample_ = free_flights_ = 0;
  if (lost_ || !block_.renew()) {
    lost_ = true;
    note_fault_locked("there was not enough memory to go on recording after a fork");
    return;
  }
  operators_.rewrite();
  if (fault()) write_fault();
  start_clock();
  ring_ = Ring(block_);
  usual_.forget();
  history_.clear();
  slow_runs_.clear();
}

void Recorder::note_fault(const char* what) noexcept {
  std::lock_guard lock(mutex_);
  note_fault_locked(what);
}

void Recorder::note_fault_locked(const char* what) noexcept {
  if (fault()) return;
  const std::string_view text =
      truncate_utf8(what, std::min<size_t>(sizeof fault_, block_.fault.size) - 1);
  text.copy(fault_, text.size());
  has_fault_.store(true, std::memory_order_release);  // The text never changes again.
  if (!lost_) write_fault();
}

void Recorder::write_fault() noexcept {
  const std::string_view text = fault_;
  text.copy(block_.fault.items, text.size());
  block_.counters[0].fault_bytes.publish(text.size());  // Releases the text.
}

}  // namespace opscope
