// Tracks each thread's current run for one recorder. A hook uses it to find the Run (run.h) to
// which it adds events.
//
// In a shared library, access to a thread-local variable costs a function call and several cache
// lines. As a fast path, one thread at a time, called the lead, stores its current run in this
// object. Only the other threads use a thread-local variable.
#pragma once

#include <atomic>
#include <cstdint>

#include "recorder/platform.h"

namespace opscope {

class Run;

class ThreadRuns {
 public:
  // A thread's current run.
  struct Place {
    // Null outside `enter` and `leave`, and for a run with a key.
    const ThreadRuns* owner = nullptr;
    Run* timed = nullptr;
  };

  // What `leave` needs to restore the thread's previous state. Runs can nest, because an operator
  // may run another model.
  struct Entry {
    Place* place = nullptr;
    Place outer, own;
    bool took_lead = false;
  };

  // `timed` is null if this thread's operators are not to be timed. `is_thread_owned` is false for
  // a run that other threads add events to as well.
  Entry enter(Run* timed, bool is_thread_owned = true) noexcept {
    Entry entry;
    // The compare-exchange acquires `lead_place_` from the previous lead, which released it in
    // `leave`.
    uintptr_t lead = lead_.load(std::memory_order_relaxed);
    entry.took_lead =
        !lead && lead_.compare_exchange_strong(lead, thread_token(), std::memory_order_acquire);
    entry.place = entry.took_lead || lead == thread_token() ? &lead_place_ : &local_place_;
    if (!entry.took_lead) entry.outer = *entry.place;
    if (is_thread_owned) entry.own = {this, timed};
    *entry.place = entry.own;
    return entry;
  }

  void leave(const Entry& entry) noexcept {
    // Greenlets can leave in a different order than they entered. The place may therefore belong to
    // another thread or another run by this time.
    if (entry.place == &lead_place_ && !is_lead()) return;
    if (entry.place->timed == entry.own.timed) *entry.place = entry.outer;
    if (entry.took_lead) lead_.store(0, std::memory_order_release);
  }

  // The fast path. Returns this thread's timed run if this thread is the lead, and otherwise null.
  Run* of_lead() const noexcept { return is_lead() ? lead_place_.timed : nullptr; }

  // Returns null if this thread has no run, or if the run's operators are not to be timed.
  Run* timed() const noexcept { return has_run() ? place().timed : nullptr; }
  bool has_run() const noexcept { return place().owner == this; }

  // Call this in the child of a fork. A new thread there may get the token of a thread that existed
  // only in the parent, and must not be mistaken for the lead.
  void forget_other_threads() noexcept {
    if (is_lead()) return;
    lead_place_ = {};
    lead_.store(0, std::memory_order_relaxed);
  }

 private:
  // Relaxed: the result is true only if `lead_` holds this thread's token, and only this thread
  // stores that token.
  bool is_lead() const noexcept { return lead_.load(std::memory_order_relaxed) == thread_token(); }
  const Place& place() const noexcept { return is_lead() ? lead_place_ : local_place_; }

  // On a separate cache line to avoid false sharing, because every thread reads it for each
  // operator.
  alignas(64) std::atomic<uintptr_t> lead_{0};
  Place lead_place_;
  static thread_local Place local_place_;
};

inline thread_local ThreadRuns::Place ThreadRuns::local_place_;

}  // namespace opscope
