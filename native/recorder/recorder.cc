#include "recorder/recorder.h"

#include <algorithm>
#include <new>
#include <utility>

#include "recorder/text.h"

namespace opscope {
namespace {

constexpr size_t kMaxSpareRuns = 64;
// For this many runs after an outlier, CPU time is measured for shorter runs too; see
// thread_watch.cc. Whatever kept a thread off the CPU tends to happen again. CPU throttling
// repeats every 100 ms.
constexpr uint64_t kRunsAfterOutlier = 1000;
constexpr const char* kOutOfMemory = "there was not enough memory to record a run";

}  // namespace

Recorder::Recorder(const ModelSize& model, uint64_t buffer_events, uint64_t sample_every,
                   uint64_t slow_runs, bool timing_slows_runs)
    : sample_every_(std::max<uint64_t>(sample_every, 1)),
      timing_slows_runs_(timing_slows_runs),
      needs_{model, std::max<uint64_t>(buffer_events, 1), sample_every_, slow_runs} {
  make_private_block();
  spare_runs_.reserve(kMaxSpareRuns);
  ForkGuard::add(this);
}

Recorder::~Recorder() {
  {
    // Under the lock, so that no child of a fork inherits a block that it does not know of.
    std::lock_guard lock(mutex_);
    writers_.clear();
  }
  ForkGuard::remove(this);
}

Run* Recorder::begin() noexcept {
  const uint64_t thread = native_thread_id();
  std::lock_guard lock(mutex_);
  has_missed_runs_ |= paused_;
  if (paused_ || !((writer_ && writer_->keep_lease()) || find_block())) return nullptr;
  Run* const run = take_run();
  if (!run) {
    note_fault_locked(kOutOfMemory);
    return nullptr;
  }
  run->thread_ = thread;
  run->forks_ = ForkGuard::forks();
  run->serial_ = runs_begun_++;
  run->follows_outlier_ = run->serial_ < cpu_time_until_;
  run->follows_another_ = has_run_;
  run->idle_since_.reset();
  if (in_flight_.size() == 1) run->idle_since_ = std::exchange(last_end_, 0);
  if (const Flight flight = writer_->take_flight()) run->take_flight(flight);
  // A run's concurrency is the largest number of runs that were in flight at once during it. An
  // older run's concurrency is never less than a newer run's, so the loop can stop early.
  run->concurrency_ = 0;
  for (auto other = in_flight_.rbegin();
       other != in_flight_.rend() && (*other)->concurrency_ < in_flight_.size(); ++other) {
    (*other)->concurrency_ = in_flight_.size();
    if ((*other)->flight_) (*other)->flight_.record->concurrency.set(in_flight_.size());
  }
  run->timed_ = until_sample_ == 0;
  until_sample_ = (run->timed_ ? sample_every_ : until_sample_) - 1;
  has_run_ = true;
  return run;
}

Run* Recorder::take_run() try {
  if (spare_runs_.empty()) spare_runs_.push_back(std::make_unique<Run>(block_, usual_, described_));
  in_flight_.push_back(spare_runs_.back().get());
  Run* const run = spare_runs_.back().release();
  spare_runs_.pop_back();
  return run;
} catch (const std::bad_alloc&) {
  return nullptr;
}

void Recorder::end(Run* finished, Ticks end, RunSummary* summary) noexcept {
  if (!finished) return;
  std::unique_ptr<Run> run(finished);
  const ThreadUse use = run->use_until(end);
  std::lock_guard lock(mutex_);
  // A run that began before a fork is recorded only by the parent process.
  if (run->forks_ != ForkGuard::forks()) return;
  if (run->key_) forget_key(finished);
  if (writer_ && writer_->is_taken()) find_block();
  in_flight_.erase(std::find(in_flight_.begin(), in_flight_.end(), finished));
  if (paused_) set_switches();
  // Runs may get the lock in a different order than they ended.
  last_end_ = std::max(last_end_, end);
  if (may_replay_ && run->has_called_no_operator()) {
    run->timed_ = false;
    run->is_replayed_ = true;
  }
  if (writer_ && run->is_described()) keep_description(*run);
  if (writer_) commit(*run, end, use);
  if (writer_ && summary) summarize(*run, *summary);
  if (run->flight_) run->flight_.owner->give_back(run->flight_);
  if (has_moved_) drop_unused_blocks();
  if (run->lost_events_ || run->lost_details_) note_fault_locked(kOutOfMemory);
  run->reset();
  if (spare_runs_.size() < kMaxSpareRuns) spare_runs_.push_back(std::move(run));
}

// Works out what is unusual about a finished run, and writes it. The caller holds the lock.
void Recorder::commit(const Run& run, Ticks end, const ThreadUse& use) {
  const uint64_t duration_ns = elapsed_ns(run.start_.get(), end);
  writer_->prefetch(duration_ns);
  // Runs during a pause warm the session up too, so the first recorded run is then an ordinary one.
  const bool is_first_recorded = runs_ended_++ == 0;
  const bool is_first = is_first_recorded && !has_missed_runs_;
  if (is_first) first_run_ns_ = duration_ns;
  const bool is_slowed_by_timing = run.timed_ && timing_slows_runs_;
  Outcome outcome{end,
                  runs_ended_,
                  duration_ns,
                  use,
                  is_slowed_by_timing ? kAbsent : usual_.ns(run.size_),
                  is_first ? uint64_t{kFirstRun} : 0,
                  !is_slowed_by_timing};
  if (is_slowed_by_timing || (run.timed_ && sample_every_ > 1)) outcome.flags |= kSampled;
  if (is_outlier(duration_ns, outcome.usual_ns)) cpu_time_until_ = runs_begun_ + kRunsAfterOutlier;
  // A failed run may not have warmed anything up, so nothing is learnt from it.
  if (!run.failed_) {
    // A run that timing slows takes a different path through the runtime. That path warms up for
    // each shape separately, so the shape counts as new once on each path.
    if (usual_.is_new(run.size_.exact + is_slowed_by_timing) && !is_first_recorded) {
      outcome.flags |= kNewShape;
    }
    if (!is_slowed_by_timing) usual_.learn(run.size_, duration_ns);
  }
  writer_->commit(run, outcome);
}

// Call this right after `commit`. It is not inlined, so that it does not spread out the code of
// runs that need no summary.
[[gnu::noinline]] void Recorder::summarize(const Run& run, RunSummary& summary) noexcept try {
  const Block& block = writer_->block();
  const RunRecord& record = block.ring.runs.wrapped(block.runs_written() - 1);
  summarizer_.summarize(block, run, record, writer_->usual_run_for(record), summary);
} catch (const std::bad_alloc&) {
  note_fault_locked(kOutOfMemory);
}

std::vector<std::string> Recorder::operator_descriptions() {
  std::lock_guard lock(mutex_);
  std::vector<std::string> descriptions;
  for (OperatorId op = 0; op < operators_.size(); ++op) {
    descriptions.push_back(operators_.description(op));
  }
  return descriptions;
}

// A run that has failed, or whose operators are not known, leaves its class to a later run.
[[gnu::cold]] void Recorder::keep_description(const Run& run) noexcept try {
  if (run.failed_ || !run.timed_ || run.shares_key_) return;
  // The arena also holds the tensors of any other run that was in flight.
  const uint64_t arena_bytes = run.concurrency_ > 1 ? kAbsent : run.arena_bytes_;
  if (run.describing_ == Describing::kArena) {
    described_.update_arena(run.size_, arena_bytes);
  } else {
    described_.add(run.size_, run.calls_ ? run.calls_->text() : "", arena_bytes, writer_->block());
  }
  described_.write_to(writer_->block());
} catch (const std::bad_alloc&) {
  // It costs only the description.
}

void Recorder::set_key(Run* run, uintptr_t key) noexcept {
  std::lock_guard lock(mutex_);
  if (!run || run->forks_ != ForkGuard::forks()) return;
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

bool Recorder::reach_by_key(uintptr_t key, OperatorId op) noexcept {
  std::lock_guard lock(mutex_);
  Run* const run = keyed_run(key);
  if (!run || run->shares_key_) return false;
  run->reach(op);
  return run->is_described();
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

void Recorder::set_may_replay(bool may_replay) {
  std::lock_guard lock(mutex_);
  may_replay_ = may_replay;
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
  for (const auto& writer : writers_) writer->clear();
  until_sample_ = 0;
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
  for (const auto& writer : writers_) writer->leave_to_parent();
  writers_.clear();
  writer_ = nullptr;
  has_run_ = has_missed_runs_ = has_told_of_storage_ = false;
  until_sample_ = runs_ended_ = 0;
  first_run_ns_ = kAbsent;
  session_ = random_id();
  usual_.forget();
}

void Recorder::note_fault(const char* what) noexcept {
  std::lock_guard lock(mutex_);
  note_fault_locked(what);
}

void Recorder::note_fault_locked(const char* what) noexcept {
  if (fault()) return;
  const std::string_view text = truncate_utf8(what, sizeof fault_ - 1);
  text.copy(fault_, text.size());
  has_fault_.store(true, std::memory_order_release);  // The text never changes again.
  if (writer_) writer_->block().set_fault(text);
  tell(News::kFault, text);
}

void Recorder::tell(News::Kind kind, std::string_view text) noexcept try {
  news_.push_back({kind, std::string(text)});
  has_news_.store(true, std::memory_order_relaxed);
} catch (const std::bad_alloc&) {
  // Without memory, the application could not be told anyway.
}

std::vector<News> Recorder::take_news() {
  std::lock_guard lock(mutex_);
  has_news_.store(false, std::memory_order_relaxed);
  return std::exchange(news_, {});
}

}  // namespace opscope
