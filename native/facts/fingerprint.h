// Fingerprints, which identify a file at a cost that does not grow with the file's size.
#pragma once

#include <string>
#include <string_view>

namespace opscope {

// The size, and a hash of evenly spaced samples. Up to 256 KiB, every byte is hashed.
std::string fingerprint_of(std::string_view content);
// The same for a file. It is "unknown" if that is not a regular file, or cannot be read.
std::string fingerprint_of_file(const std::string& path);

struct ModelInfo {
  std::string name = "model", fingerprint = "unknown";
};

ModelInfo model_in_file(const std::string& path);
ModelInfo model_in_memory(std::string_view content);

}  // namespace opscope
