// Makes recorders safe across a fork. It holds every recorder's lock during the fork, and then
// restarts each recorder in the child. So the child never gets a recorder that is half changed, or
// that is locked by a thread that exists only in the parent.
#pragma once

#include <cstdint>
#include <mutex>
#include <unordered_set>

#include "recorder/platform.h"

namespace opscope {

class Recorder;

class ForkGuard {
 public:
  static void add(Recorder* recorder);
  static void remove(Recorder* recorder);

  // The number of forks between the process that loaded this library and this process.
  static uint64_t forks() { return forks_; }
  // Tells this process from all others, which a pid does not do across containers.
  static uint64_t process() { return instance().process_; }

 private:
  ForkGuard();
  static ForkGuard& instance();
  static void lock_all();
  static void unlock_all();
  static void restart_all();

  static const ForkGuard& made_early_;
  // Changed only in the child of a fork, while the child has a single thread.
  static inline uint64_t forks_ = 0;
  uint64_t process_ = random_id();
  std::mutex mutex_;
  std::unordered_set<Recorder*> recorders_;
};

}  // namespace opscope
