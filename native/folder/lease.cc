#include "folder/lease.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace opscope::folder {
namespace {

// F_OFD_GETLK and F_OFD_SETLK. The headers of glibc before 2.20 lack them.
constexpr int kGetLock = 36, kSetLock = 37;
// Each lock covers one byte of the file.
constexpr off_t kSessionByte = 0, kTrialByte = 1;
// Our descriptor stays at this offset. That tells it from one that the application has opened on
// the same file, with the same number.
constexpr off_t kOwnOffset = 0x6f70;

struct flock lock_on(off_t byte) {
  struct flock lock = {};
  lock.l_type = F_WRLCK;
  lock.l_start = byte;
  lock.l_len = 1;
  return lock;
}

bool try_lock(int descriptor, off_t byte) {
  struct flock lock = lock_on(byte);
  return fcntl(descriptor, kSetLock, &lock) == 0;
}

bool is_locked(int descriptor, off_t byte) {
  struct flock lock = lock_on(byte);
  return fcntl(descriptor, kGetLock, &lock) == 0 && lock.l_type != F_UNLCK;
}

// Tries it out with a second lock, so that the session's own lock is never at risk.
bool mapping_keeps_lock(const LockedFile& file) {
  Descriptor trial(file.path, O_RDWR);
  if (!trial || !try_lock(trial.get(), kTrialByte)) return false;
  const Pages mapping(trial.get(), kPageBytes);
  trial = {};
  return is_locked(file.descriptor.get(), kTrialByte);
}

class FileLease : public Lease {
 public:
  FileLease(LockedFile file, std::string path)
      : path_(std::move(path)), status_(file.status), is_fragile_(!mapping_keeps_lock(file)) {
    if (is_fragile_) keep(std::move(file.descriptor));
  }
  ~FileLease() override { leave_to_parent(); }

  bool is_fragile() const override { return is_fragile_; }

  bool renew() noexcept override try {
    if (has_descriptor()) return true;
    descriptor_ = -1;
    std::optional<LockedFile> file = lock_existing(path_);
    if (!file || !is_same_file(file->status, status_)) return false;
    keep(std::move(file->descriptor));
    return true;
  } catch (const std::exception&) {
    return false;
  }

  std::string problem() const override {
    struct stat status;
    // A process that has dropped its privileges may not look, but its file is still there.
    if (stat(path_.c_str(), &status) == 0 || errno == EACCES) return {};
    return std::generic_category().message(errno);
  }

  void leave_to_parent() noexcept override {
    if (has_descriptor()) close(descriptor_);
    descriptor_ = -1;
  }

 private:
  void keep(Descriptor descriptor) {
    lseek(descriptor.get(), kOwnOffset, SEEK_SET);
    descriptor_ = descriptor.release();
  }

  // The application may have closed the descriptor, and may use its number for something else.
  bool has_descriptor() const {
    struct stat status;
    return descriptor_ >= 0 && fstat(descriptor_, &status) == 0 && is_same_file(status, status_) &&
           lseek(descriptor_, 0, SEEK_CUR) == kOwnOffset;
  }

  const std::string path_;
  const struct stat status_;
  const bool is_fragile_;
  int descriptor_ = -1;
};

}  // namespace

bool is_held(int descriptor) { return is_locked(descriptor, kSessionByte); }

bool try_to_hold(int descriptor) { return try_lock(descriptor, kSessionByte); }

std::optional<LockedFile> lock_existing(const std::string& path) {
  LockedFile file{path, {path, O_RDWR}, {}};
  struct stat named;
  // The file may have been replaced between the open and the lock.
  if (!file.descriptor || fstat(file.descriptor.get(), &file.status) != 0 ||
      !S_ISREG(file.status.st_mode) || file.status.st_uid != geteuid() ||
      !try_lock(file.descriptor.get(), kSessionByte) || lstat(path.c_str(), &named) != 0 ||
      !is_same_file(named, file.status)) {
    return std::nullopt;
  }
  return file;
}

LockedFile create_locked(const std::string& path) {
  LockedFile file{path, {path, O_RDWR | O_CREAT | O_EXCL}, {}};
  checked(fstat(checked(file.descriptor.get()), &file.status));
  if (!try_lock(file.descriptor.get(), kSessionByte)) checked(-1);
  return file;
}

std::unique_ptr<Lease> lease_of(LockedFile file, const std::string& path) {
  return std::make_unique<FileLease>(std::move(file), path);
}

}  // namespace opscope::folder
