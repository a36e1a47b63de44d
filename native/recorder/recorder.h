// Records the runs of one session. Every method may be called from any thread.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "recorder/block.h"
#include "recorder/fork_guard.h"
#include "recorder/history.h"
#include "recorder/operator_table.h"
#include "recorder/ring.h"
#include "recorder/run.h"
#include "recorder/slow_runs.h"
#include "recorder/statistics.h"
#include "recorder/thread_runs.h"

namespace opscope {

inline uint64_t fork_count() { return ForkGuard::forks(); }

class Recorder {
 public:
  // Throws std::bad_alloc. Of the first three, a count of zero is taken as 1.
  // Where `timing_is_costly`, a run is slower for having its operators timed. It is then always
  // marked as sampled, and is neither kept as a slow run nor taken as the usual.
  Recorder(uint64_t operator_capacity, uint64_t buffer_events, uint64_t sample_every,
           uint64_t slow_runs = 0, bool timing_is_costly = false);
  ~Recorder();

  const Block& block() const { return block_; }
  // In a fork's child that could not get a block of its own. Nothing may then touch the block.
  bool is_lost() const { return lost_; }

  // Goes on in a file of the block's size, until the process forks. Throws std::system_error,
  // as it does if it is in a file already.
  void move_to_file(int descriptor);
  void set_metadata(const std::string& about) noexcept;

  // A run is begun, described, started and ended. `begin` gives null while paused or out of
  // memory, and the methods here accept that null.
  Run* begin() noexcept;
  void end(Run* run, Ticks end) noexcept;

  // Around a thread's execution of `run`, which may be null.
  // A keyed run belongs to no thread: others add to it too, so all must use `add_by_key`.
  ThreadRuns::Entry enter(Run* run) noexcept {
    return threads_.enter(run && run->timed_ ? run : nullptr, !(run && run->key_));
  }
  void leave(const ThreadRuns::Entry& entry) noexcept { threads_.leave(entry); }
  const ThreadRuns& threads() const { return threads_; }

  // A run whose operators execute on other threads is found by a key that those threads can see.
  // Runs that have one key at one time cannot be told apart: their operators count in the
  // statistics, and go into the ring with none of them. A run is given at most one key.
  void set_key(Run* run, uintptr_t key) noexcept;
  void reach_by_key(uintptr_t key, OperatorId op) noexcept;
  void add_by_key(uintptr_t key, OperatorId op, Ticks start, Ticks end) noexcept;
  // Relaxed: the runtime's own hand-over to its threads orders this after `set_key`.
  bool has_keyed_runs() const { return keyed_count_.load(std::memory_order_relaxed) != 0; }

  // As in OperatorTable, but a failure is noted as a fault, and `add_operator` gives kNoOperator.
  OperatorId add_operator(const OperatorDescription& description) noexcept;
  void first_seen(OperatorId op, const std::vector<InputDescription>& inputs) noexcept;

  // A word through which a hook is reached. It is set to `resting` while the recorder is paused
  // and no run is in flight, so that a pause costs nothing. Throws std::bad_alloc.
  void add_switch(Cell* word, uint64_t resting);
  void remove_switch(Cell* word) noexcept;

  void pause();
  void resume();
  // Forgets all that was recorded. Ids go on rising, and a run in flight counts when it ends.
  void clear();

  // Keeps the first thing that went wrong in recording, for the application to be told once.
  void note_fault(const char* what) noexcept;
  // Acquires the text that `note_fault` released.
  const char* fault() const {
    return has_fault_.load(std::memory_order_acquire) ? fault_ : nullptr;
  }

 private:
  friend class ForkGuard;
  class Change;

  Run* take_run();
  void commit(const Run& run, Ticks end, uint64_t cpu_ns);
  void count(const Run& run, const RunRecord& record, uint64_t minute);
  void start_clock();
  void anchor();
  uint64_t wall_ns_at(Ticks ticks);
  void forget_key(Run* run);
  void count_keys();
  void set_switches();
  Run* keyed_run(uintptr_t key);
  template <class Edit>
  void edit_table(Edit edit) noexcept;
  void note_fault_locked(const char* what) noexcept;
  void write_fault() noexcept;
  void restart_in_child();

  // What every run touches comes first, to lie in few cache lines.
  ThreadRuns threads_;
  std::mutex mutex_;  // Taken as a run begins and as it ends, and never by a reader.
  const uint64_t sample_every_;
  const bool timing_is_costly_;
  bool paused_ = false, has_run_ = false, lost_ = false, in_file_ = false;
  std::atomic<bool> has_fault_{false};
  uint64_t until_sample_ = 0, runs_begun_ = 0, watched_until_ = 0;
  uint64_t free_flights_ = 0;  // A bit for each. Only a file has any, as only it outlives us.
  std::vector<std::unique_ptr<Run>> spare_runs_;
  std::vector<Run*> in_flight_;  // In the order in which they began.
  Ticks last_end_ = 0, anchored_at_ = 0;
  Block block_;
  Statistics statistics_, side_statistics_;
  Ring ring_;
  History history_;
  SlowRuns slow_runs_;
  Usual usual_;

  OperatorTable operators_;
  std::unordered_map<uintptr_t, std::vector<Run*>> keyed_runs_;
  std::atomic<size_t> keyed_count_{0};
  struct Switch {
    uint64_t recording, resting;
  };
  std::unordered_map<Cell*, Switch> switches_;
  char fault_[256] = {};
};

}  // namespace opscope
