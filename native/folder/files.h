// The system calls that the folder needs. Failures are thrown as std::system_error.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace opscope::folder {

// Returns `result`, or throws if it is negative.
int checked(int result);

// Owns a file descriptor, which is always closed on exec.
class Descriptor {
 public:
  Descriptor() = default;
  // Opens a file without following a link and without waiting. It does not throw.
  Descriptor(const std::string& path, int flags);
  Descriptor(Descriptor&& other) noexcept : number_(other.release()) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  explicit operator bool() const { return number_ >= 0; }
  int get() const { return number_; }
  int release() { return std::exchange(number_, -1); }

 private:
  int number_ = -1;
};

inline bool is_same_file(const struct stat& one, const struct stat& other) {
  return one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

// The names in a folder, without "." and "..". It is empty if the folder cannot be listed.
std::vector<std::string> names_in(const std::string& folder);

// Makes a folder that only its owner can use, and the folders above it.
void make_folder(const std::string& path);

// Makes sure that a file of this size has all of its space. Otherwise, in a full file system, a
// write to its mapping would kill the process with SIGBUS.
void reserve(const Descriptor& file, uint64_t bytes);
void write_all(const Descriptor& file, const void* data, uint64_t bytes);

// Keeps other processes from making or retiring files at the same time, so that they cannot all
// count on the same room. A process that has been stopped must not stop the others, so this gives
// up after a second.
class FolderLock {
 public:
  explicit FolderLock(const std::string& folder);
  ~FolderLock();

 private:
  Descriptor folder_;
};

}  // namespace opscope::folder
