#include "embedded/verdict_cache.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdlib>
#include <ctime>
#include <system_error>

#include "embedded/checker.h"
#include "facts/sha256.h"
#include "folder/files.h"

namespace opscope::embedded {
namespace {

// A cached failure expires, because the machine may have caused it, even if it was a crash.
constexpr time_t kFailureLifeS = 24 * 60 * 60;
constexpr size_t kChecksumBytes = 64, kMostBytes = 32 << 10;

// Empty if the user has no home directory.
std::string cache_folder() {
  const char *caches = std::getenv("XDG_CACHE_HOME"), *home = std::getenv("HOME");
  if (caches && caches[0] == '/') return std::string(caches) + "/opscope";
  return home && home[0] == '/' ? std::string(home) + "/.cache/opscope" : "";
}

std::string path_for(const std::string& key) {
  const std::string folder = cache_folder();
  return folder.empty() ? "" : folder + '/' + sha256(key).substr(0, 32);
}

// The hooks trust a cached layout. With the checksum, a damaged or partly written file reads as no
// verdict, so the write need not be atomic.
std::string file_for(const std::string& key, const std::string& verdict) {
  return sha256(key + verdict) + verdict;
}

}  // namespace

std::optional<std::string> cached_verdict(const std::string& key) {
  const folder::Descriptor file(path_for(key), O_RDONLY);
  struct stat status;
  if (!file || fstat(file.get(), &status) || status.st_uid != geteuid()) return {};
  std::string content(kMostBytes, '\0');
  const ssize_t size = read(file.get(), content.data(), content.size());
  if (size < static_cast<ssize_t>(kChecksumBytes)) return {};
  content.resize(size);
  const std::string verdict = content.substr(kChecksumBytes);
  const bool is_recent = std::time(nullptr) - status.st_mtime < kFailureLifeS;
  if (content != file_for(key, verdict) || !(is_recent || verdict.rfind(kPassed, 0) == 0))
    return {};
  return verdict;
}

void cache_verdict(const std::string& key, const std::string& verdict) {
  const std::string path = path_for(key), content = file_for(key, verdict);
  // Going past this limit would kill the application with SIGXFSZ.
  rlimit file_size;
  if (path.empty() || getrlimit(RLIMIT_FSIZE, &file_size) || file_size.rlim_cur < content.size()) {
    return;
  }
  try {
    folder::make_folder(cache_folder());
    const folder::Descriptor file(path, O_WRONLY | O_CREAT | O_TRUNC);
    if (file) folder::write_all(file, content.data(), content.size());
  } catch (const std::system_error&) {
    // The next process runs the check again.
  }
}

}  // namespace opscope::embedded
