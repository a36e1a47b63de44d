#include "folder/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <memory>
#include <string_view>
#include <system_error>

namespace opscope::folder {

int checked(int result) {
  if (result < 0) throw std::system_error(errno, std::generic_category());
  return result;
}

Descriptor::Descriptor(const std::string& path, int flags)
    : number_(open(path.c_str(), flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY, 0600)) {
  if (number_ < 0 || number_ > STDERR_FILENO) return;
  // The application has closed a standard stream. What it still prints must not go to our file.
  const int low = std::exchange(number_, fcntl(number_, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  close(low);
}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

std::vector<std::string> names_in(const std::string& folder) {
  std::vector<std::string> names;
  const auto close_listing = [](DIR* listing) { closedir(listing); };
  const std::unique_ptr<DIR, decltype(close_listing)> listing(opendir(folder.c_str()),
                                                              close_listing);
  while (const dirent* const entry = listing ? readdir(listing.get()) : nullptr) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  return names;
}

void make_folder(const std::string& path) {
  if (mkdir(path.c_str(), 0700) == 0 || errno == EEXIST) return;
  if (errno != ENOENT) checked(-1);
  for (size_t end = 1; (end = path.find('/', end)) != std::string::npos; ++end) {
    if (mkdir(path.substr(0, end).c_str(), 0777) != 0 && errno != EEXIST) checked(-1);
  }
  if (mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) checked(-1);
}

void reserve(const Descriptor& file, uint64_t bytes) {
  int error;
  while ((error = posix_fallocate(file.get(), 0, bytes)) == EINTR) continue;
  if (error) throw std::system_error(error, std::generic_category());
}

void write_all(const Descriptor& file, const void* data, uint64_t bytes) {
  for (uint64_t done = 0; done < bytes;) {
    const ssize_t count =
        pwrite(file.get(), static_cast<const char*>(data) + done, bytes - done, done);
    if (count < 0 && errno != EINTR) checked(-1);
    if (count > 0) done += count;
  }
}

FolderLock::FolderLock(const std::string& folder) : folder_(folder + "/.", O_RDONLY | O_DIRECTORY) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  while (flock(folder_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK &&
         std::chrono::steady_clock::now() < deadline) {
    usleep(200);
  }
}

// Closing would not be enough while a child that has not yet called exec has the descriptor too.
FolderLock::~FolderLock() { flock(folder_.get(), LOCK_UN); }

}  // namespace opscope::folder
