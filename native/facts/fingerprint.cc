#include "facts/fingerprint.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <memory>

#include "facts/sha256.h"

namespace opscope {
namespace {

constexpr uint64_t kSamples = 64, kSampleBytes = 4096;
constexpr const char* kUnknown = "unknown";

// `read(start, place, bytes)` returns whether it got all of the bytes.
template <class Read>
std::string fingerprint_from(uint64_t size, Read read) {
  const uint64_t bytes = std::min(size, kSampleBytes);
  std::string samples(kSamples * bytes, '\0');
  for (uint64_t sample = 0; sample < kSamples; ++sample) {
    const uint64_t start = (size - bytes) * sample / (kSamples - 1);
    if (!read(start, &samples[sample * bytes], bytes)) return kUnknown;
  }
  return std::to_string(size) + '-' + sha256(samples).substr(0, 16);
}

}  // namespace

std::string fingerprint_of(std::string_view content) {
  return fingerprint_from(content.size(), [&](uint64_t start, char* place, uint64_t bytes) {
    return content.copy(place, bytes, start) == bytes;
  });
}

std::string fingerprint_of_file(const std::string& path) {
  // A pipe can be read only once, and opening a named pipe would wait for another writer.
  struct stat status;
  if (stat(path.c_str(), &status) || (status.st_mode & S_IFMT) != S_IFREG) return kUnknown;
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) return kUnknown;
  return fingerprint_from(status.st_size, [&](uint64_t start, char* place, uint64_t bytes) {
    return !std::fseek(file.get(), start, SEEK_SET) &&
           std::fread(place, 1, bytes, file.get()) == bytes;
  });
}

ModelInfo model_in_file(const std::string& path) {
  return {path.substr(path.rfind('/') + 1), fingerprint_of_file(path)};
}

ModelInfo model_in_memory(std::string_view content) {
  const std::string fingerprint = fingerprint_of(content);
  return {"model-" + fingerprint.substr(fingerprint.size() - 8), fingerprint};
}

}  // namespace opscope
