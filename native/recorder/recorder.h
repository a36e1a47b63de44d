// The recorder of one session. It owns the block, and adds each finished run to it. Every method
// may be called from any thread.
//
// One run takes these steps, which src/opscope/_binding/recorder.pxi drives:
//   1. `begin` returns a Run (run.h). The caller gives it a tag and input shapes, and starts it.
//   2. `enter` makes it the calling thread's current run (thread_runs.h).
//   3. The runtime executes the model. For each operator, a hook finds the current run and calls
//      Run::add. The hooks are onnxruntime/hook.cc, tflite/subgraph.cc and tflite_micro/hook.cc.
//   4. `leave` undoes `enter`.
//   5. `end` calls `commit`, which adds the run to the ring (ring.h) and to the statistics.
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
  // Throws std::bad_alloc. For the first three arguments, 0 is treated as 1.
  // Set `timing_slows_runs` if timing the operators makes a run slower. A timed run is then always
  // marked as sampled. It is not kept as a slow run, and it does not affect the usual duration.
  Recorder(uint64_t operator_capacity, uint64_t buffer_events, uint64_t sample_every,
           uint64_t slow_runs = 0, bool timing_slows_runs = false);
  ~Recorder();

  const Block& block() const { return block_; }
  // True in the child of a fork that could not get memory for its own block. The block must not be
  // accessed then.
  bool is_lost() const { return lost_; }

  // Moves the block into a file of the block's size, and records there from then on. The child of a
  // fork goes back to private memory. Throws std::system_error if the move fails, or if the block
  // is already in a file.
  void move_to_file(int descriptor);
  void set_metadata(const std::string& about) noexcept;

  // `begin` returns null while the recorder is paused, or if it is out of memory. Every method of
  // Recorder that takes a Run accepts that null. `end` commits the run and takes the Run back.
  Run* begin() noexcept;
  void end(Run* run, Ticks end) noexcept;

  // Call `enter` before this thread executes `run`, and `leave` afterwards. `run` may be null.
  // A run with a key does not become the thread's current run. Other threads add events to it too,
  // so every thread must use `add_by_key`, which takes the lock.
  ThreadRuns::Entry enter(Run* run) noexcept {
    return threads_.enter(run && run->timed_ ? run : nullptr, !(run && run->key_));
  }
  void leave(const ThreadRuns::Entry& entry) noexcept { threads_.leave(entry); }
  const ThreadRuns& threads() const { return threads_; }

  // For a run whose operators execute on other threads. Those threads find the run by a key that
  // they can see. Call `set_key` at most once for a run.
  // Runs that have the same key at the same time cannot be told apart. Their events count in the
  // statistics, but the ring stores these runs without events.
  void set_key(Run* run, uintptr_t key) noexcept;
  void reach_by_key(uintptr_t key, OperatorId op) noexcept;
  void add_by_key(uintptr_t key, OperatorId op, Ticks start, Ticks end) noexcept;
  // Relaxed: the runtime synchronises when it passes work to its threads, which orders this load
  // after `set_key`.
  bool has_keyed_runs() const { return keyed_count_.load(std::memory_order_relaxed) != 0; }

  // See OperatorTable. These two note a fault instead of throwing, and `add_operator` then returns
  // kNoOperator.
  OperatorId add_operator(const OperatorDescription& description) noexcept;
  void first_seen(OperatorId op, const std::vector<InputDescription>& inputs) noexcept;

  // A switch is a word through which the runtime calls a hook, such as a vtable slot. While the
  // recorder is paused and no run is in flight, the recorder sets the word to `bypass`. That
  // bypasses the hook, so a pause costs nothing. Throws std::bad_alloc.
  void add_switch(Cell* word, uint64_t bypass);
  void remove_switch(Cell* word) noexcept;

  void pause();
  void resume();
  // Discards the recorded runs, statistics and history. Run ids and lifetime totals keep rising. A
  // run that is in flight is recorded when it ends.
  void clear();

  // A fault is a failure of the recording itself. Only the first fault is kept, so that the
  // application is told once.
  void note_fault(const char* what) noexcept;
  // Returns the fault's text, or null. The acquire load pairs with the store in
  // `note_fault_locked`.
  const char* fault() const {
    return has_fault_.load(std::memory_order_acquire) ? fault_ : nullptr;
  }

 private:
  friend class ForkGuard;
  class SeqlockWrite;

  Run* take_run();
  void commit(const Run& run, Ticks end, uint64_t cpu_ns);
  void add_to_statistics(const Run& run, const RunRecord& record, uint64_t minute);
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

  // The members that every run uses come first, so that they occupy few cache lines.
  ThreadRuns threads_;
  std::mutex mutex_;  // Every run takes it in `begin` and in `end`. Readers never take it.
  const uint64_t sample_every_;
  const bool timing_slows_runs_;
  bool paused_ = false, has_run_ = false, lost_ = false, in_file_ = false;
  std::atomic<bool> has_fault_{false};
  uint64_t until_sample_ = 0, runs_begun_ = 0, cpu_time_until_ = 0;
  // One bit for each free flight. Flights are used only while the block is in a file, because only
  // a file outlives the process.
  uint64_t free_flights_ = 0;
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
    uint64_t recording, bypass;
  };
  std::unordered_map<Cell*, Switch> switches_;
  char fault_[256] = {};
};

}  // namespace opscope
