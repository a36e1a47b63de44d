#include "recorder/fork_guard.h"

#include "recorder/recorder.h"

namespace opscope {

// Creates the instance when the library loads, so that a fork cannot happen while another thread is
// creating it.
const ForkGuard& ForkGuard::made_early_ = instance();

ForkGuard::ForkGuard() { on_fork(lock_all, unlock_all, restart_all); }

// Never destroyed, because recorders can outlive static destructors.
ForkGuard& ForkGuard::instance() {
  static auto* const guard = new ForkGuard;
  return *guard;
}

void ForkGuard::add(Recorder* recorder) {
  std::lock_guard lock(instance().mutex_);
  instance().recorders_.insert(recorder);
}

void ForkGuard::remove(Recorder* recorder) {
  std::lock_guard lock(instance().mutex_);
  instance().recorders_.erase(recorder);
}

void ForkGuard::lock_all() {
  instance().mutex_.lock();
  for (Recorder* recorder : instance().recorders_) {
    recorder->mutex_.lock();
    if (recorder->storage_) recorder->storage_->before_fork();
  }
}

void ForkGuard::unlock_all() {
  for (Recorder* recorder : instance().recorders_) recorder->mutex_.unlock();
  instance().mutex_.unlock();
}

void ForkGuard::restart_all() {
  ++forks_;
  instance().process_ = random_id();
  for (Recorder* recorder : instance().recorders_) recorder->restart_in_child();
  unlock_all();
}

}  // namespace opscope
