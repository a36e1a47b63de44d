// What each thread is running for one recorder. It is how a hook finds the scratch to write to.
//
// A shared library reaches its thread-locals through a call and several cache lines. So one thread
// at a time, the lead, has its place in the recorder, and only the others use a thread-local.
#pragma once

#include <atomic>
#include <cstdint>

#include "recorder/platform.h"

namespace opscope {

class Run;

class ThreadRuns {
 public:
  struct Place {
    const ThreadRuns* owner = nullptr;  // Null unless the run belongs to this thread alone.
    Run* timed = nullptr;
  };

  // What `leave` needs to put a thread back as it was. Runs nest, as an operator may call a model.
  struct Entry {
    Place* place = nullptr;
    Place outer, own;
    bool took_lead = false;
  };

  // `timed` is null if this thread's operators are not to be timed.
  Entry enter(Run* timed, bool is_this_threads = true) noexcept {
    Entry entry;
    // Acquires `lead_place_` from the lead before.
    uintptr_t lead = lead_.load(std::memory_order_relaxed);
    entry.took_lead =
        !lead && lead_.compare_exchange_strong(lead, thread_token(), std::memory_order_acquire);
    entry.place = entry.took_lead || lead == thread_token() ? &lead_place_ : &local_place_;
    if (!entry.took_lead) entry.outer = *entry.place;
    if (is_this_threads) entry.own = {this, timed};
    *entry.place = entry.own;
    return entry;
  }

  void leave(const Entry& entry) noexcept {
    // Greenlets can leave out of order, and the place may by now be another thread's or run's.
    if (entry.place == &lead_place_ && !is_lead()) return;
    if (entry.place->timed == entry.own.timed) *entry.place = entry.outer;
    if (entry.took_lead) lead_.store(0, std::memory_order_release);
  }

  // The hot path: this thread's timed run if it is the lead, and otherwise null.
  Run* of_lead() const noexcept { return is_lead() ? lead_place_.timed : nullptr; }

  // Null if this thread has no run, or one whose operators are not to be timed.
  Run* timed() const noexcept { return has_run() ? place().timed : nullptr; }
  bool has_run() const noexcept { return place().owner == this; }

  // In a fork's child, where a new thread may come to have the token of one that is gone.
  void forget_other_threads() noexcept {
    if (is_lead()) return;
    lead_place_ = {};
    lead_.store(0, std::memory_order_relaxed);
  }

 private:
  // Relaxed: a thread can find only its own token here, and only if it stored that itself.
  bool is_lead() const noexcept { return lead_.load(std::memory_order_relaxed) == thread_token(); }
  const Place& place() const noexcept { return is_lead() ? lead_place_ : local_place_; }

  // A line of its own, as every thread reads it for each operator.
  alignas(64) std::atomic<uintptr_t> lead_{0};
  Place lead_place_;
  static thread_local Place local_place_;
};

inline thread_local ThreadRuns::Place ThreadRuns::local_place_;

}  // namespace opscope
