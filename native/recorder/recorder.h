// The recorder of one session. It adds each finished run to its block. Every method may be called
// from any thread. recorder.cc has the path of a run, and recorder_blocks.cc finds the block.
//
// One run takes these steps. src/opscope/_binding/recorder.pxi drives them, or native/embedded
// does:
//   1. `begin` returns a Run (run.h). The caller gives it a tag and input shapes, and starts it.
//   2. `enter` makes it the calling thread's current run (thread_runs.h).
//   3. The runtime executes the model. For each operator, a hook finds the current run and calls
//      Run::add. The hooks are onnxruntime/hook.cc, tflite/subgraph.cc and tflite_micro/hook.cc.
//   4. `leave` undoes `enter`.
//   5. `end` calls `commit`, which passes the run to the block's Writer (writer.h).
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "recorder/description.h"
#include "recorder/fork_guard.h"
#include "recorder/operator_table.h"
#include "recorder/run.h"
#include "recorder/run_summary.h"
#include "recorder/sizes.h"
#include "recorder/storage.h"
#include "recorder/thread_runs.h"
#include "recorder/writer.h"

namespace opscope {

// Something that the application should be told.
struct News {
  enum Kind { kFault, kNotStored } kind;
  std::string text;
};

class Recorder {
 public:
  // Throws std::bad_alloc. For `buffer_events` and `sample_every`, 0 is treated as 1.
  // Set `timing_slows_runs` if timing the operators makes a run slower. A timed run is then always
  // marked as sampled. It is not kept as a slow run, and it does not affect the usual duration.
  Recorder(const ModelSize& model, uint64_t buffer_events, uint64_t sample_every,
           uint64_t slow_runs = 0, bool timing_slows_runs = false);
  ~Recorder();

  // Records in a block of `storage` from now on, or in memory if it has none. The child of a fork
  // claims a block of its own at its first run. Call this once, before the first run.
  void store_in(std::unique_ptr<Storage> storage, const Description& description) noexcept;
  void set_description(const Description& description) noexcept;
  // Adds to the news if readers can no longer find the block.
  void check_storage() noexcept;

  // These two are for reader/own_snapshots.h.
  struct Part {
    std::shared_ptr<const Writer> writer;
    uint64_t runs;  // How many of this session's runs it has.
  };
  // The blocks that this session has written to, oldest first. A session has several only if its
  // operators outgrew one, or if it lost one to another process.
  std::vector<Part> parts();
  // Puts into a snapshot what only the session knows; see OperatorTable::describe.
  void describe(std::map<std::string, std::vector<int64_t>>& columns,
                std::map<std::string, std::string>& texts);

  uint64_t block_bytes();
  // By id; see OperatorRecord. Throws std::bad_alloc.
  std::vector<std::string> operator_descriptions();

  // `begin` returns null while the recorder is paused, or if it is out of memory. Every method of
  // Recorder that takes a Run accepts that null. `end` commits the run and takes the Run back.
  // It also fills in `summary`, if that is not null.
  Run* begin() noexcept;
  void end(Run* run, Ticks end, RunSummary* summary = nullptr) noexcept;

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
  // Returns whether the run is described. If so, `describe_by_key` calls `describe(run)`, under the
  // lock.
  bool reach_by_key(uintptr_t key, OperatorId op) noexcept;
  template <class Describe>
  void describe_by_key(uintptr_t key, Describe describe) {
    std::lock_guard lock(mutex_);
    if (Run* const run = keyed_run(key); run && !run->shares_key_) describe(*run);
  }
  void add_by_key(uintptr_t key, OperatorId op, Ticks start, Ticks end) noexcept;
  // Relaxed: the runtime synchronises when it passes work to its threads, which orders this load
  // after `set_key`.
  bool has_keyed_runs() const { return keyed_count_.load(std::memory_order_relaxed) != 0; }

  // See OperatorTable. These four note a fault instead of throwing. `add_operator` then returns
  // kNoOperator, and `input_number` returns kAbsent.
  OperatorId add_operator(const OperatorDescription& description) noexcept;
  void first_seen(OperatorId op, const std::vector<TensorDescription>& inputs,
                  const std::vector<Attribute>& attributes = {}) noexcept;
  void first_ended(OperatorId op, const std::vector<TensorDescription>& outputs) noexcept;
  uint64_t input_number(const std::string& name) noexcept;
  // Call this before adding the operators of a rebuilt graph, so that the table grows only once.
  void expect(const ModelSize& model) noexcept;

  // A switch is a word through which the runtime calls a hook, such as a vtable slot. While the
  // recorder is paused and no run is in flight, the recorder sets the word to `bypass`. That
  // bypasses the hook, so a pause costs nothing. Throws std::bad_alloc.
  void add_switch(Cell* word, uint64_t bypass);
  void remove_switch(Cell* word) noexcept;

  // A provider may capture the work of a run, and replay it in later runs without calling any
  // operator. While this is set, a run that called none counts as replayed, and not as timed.
  void set_may_replay(bool may_replay);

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

  // Relaxed: it only tells the caller whether to call `take_news`, which takes the lock.
  bool has_news() const { return has_news_.load(std::memory_order_relaxed); }
  std::vector<News> take_news();

 private:
  friend class ForkGuard;

  Run* take_run();
  void commit(const Run& run, Ticks end, const ThreadUse& use);
  void summarize(const Run& run, RunSummary& summary) noexcept;
  void keep_description(const Run& run) noexcept;
  void write_operator(OperatorId op);
  void forget_key(Run* run);
  void count_keys();
  void set_switches();
  Run* keyed_run(uintptr_t key);
  void note_fault_locked(const char* what) noexcept;
  void tell(News::Kind kind, std::string_view text) noexcept;
  void restart_in_child();

  template <class Edit>
  void edit_table(Edit edit) noexcept;
  bool grow() noexcept;
  bool find_block() noexcept;
  bool claim_block();
  void make_private_block();
  Needs needs(bool is_in_file) const;
  void move_in(std::unique_ptr<Block> block, std::unique_ptr<Lease> lease);
  void drop_unused_blocks() noexcept;

  // The members that every run uses come first, so that they occupy few cache lines.
  ThreadRuns threads_;
  std::mutex mutex_;  // Every run takes it in `begin` and in `end`. Readers never take it.
  const uint64_t sample_every_;
  const bool timing_slows_runs_;
  bool paused_ = false, has_run_ = false, has_missed_runs_ = false, may_replay_ = false;
  bool has_moved_ = false;  // To another block, while a run was in flight.
  bool is_lost_ = false;    // There was no memory for a block, so nothing is recorded.
  std::atomic<bool> has_fault_{false}, has_news_{false};
  uint64_t until_sample_ = 0, runs_begun_ = 0, runs_ended_ = 0, cpu_time_until_ = 0;
  std::vector<std::unique_ptr<Run>> spare_runs_;
  std::vector<Run*> in_flight_;  // In the order in which they began.
  Ticks last_end_ = 0;
  Writer* writer_ = nullptr;  // The last of `writers_`. Null in a forked child until its first run.
  std::atomic<const Block*> block_{nullptr};  // Its block, for runs, which do not hold the lock.
  DescribedRuns described_;
  Usual usual_;

  // Shared with snapshots that are being taken, which do not hold the lock.
  std::vector<std::shared_ptr<Writer>> writers_;
  uint64_t session_ = random_id(), first_run_ns_ = kAbsent;
  Needs needs_;
  std::optional<ModelSize> expected_;
  std::unique_ptr<Storage> storage_;
  uint64_t graph_ = 0;  // Tells the blocks of different graphs apart; see `store_in`.
  bool has_told_of_storage_ = false;
  Description description_;
  OperatorTable operators_;
  Summarizer summarizer_;
  std::vector<News> news_;
  std::unordered_map<uintptr_t, std::vector<Run*>> keyed_runs_;
  std::atomic<size_t> keyed_count_{0};
  struct Switch {
    uint64_t recording, bypass;
  };
  std::unordered_map<Cell*, Switch> switches_;
  char fault_[kNoteBytes] = {};
};

}  // namespace opscope
