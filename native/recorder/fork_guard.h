// Holds every recorder's lock across a fork, so that the child finds none half changed or locked
// by a thread that it does not have.
#pragma once

#include <cstdint>
#include <mutex>
#include <unordered_set>

namespace opscope {

class Recorder;

class ForkGuard {
 public:
  static void add(Recorder* recorder);
  static void remove(Recorder* recorder);

  // How often this process has been forked from the one that loaded this library.
  static uint64_t forks() { return forks_; }

 private:
  ForkGuard();
  static ForkGuard& instance();
  static void lock_all();
  static void unlock_all();
  static void restart_all();

  static const ForkGuard& made_early_;
  static inline uint64_t forks_ = 0;  // Changed only in a fork's child, while that has one thread.
  std::mutex mutex_;
  std::unordered_set<Recorder*> recorders_;
};

}  // namespace opscope
