// Reads the fields of protobuf messages from a file or from memory. It reads only what is asked
// for, and throws std::runtime_error on damage. A file is not mapped, because a mapped file that
// is truncated meanwhile would kill the process.
#pragma once

#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>

namespace opscope::onnxruntime {

class ProtobufReader {
 public:
  struct Span {
    uint64_t begin, end;
  };
  struct Field {
    uint64_t number;
    bool has_content;  // Whether it is a message, a text or a packed list. Otherwise, a number.
    Span content;      // For a number: its own bytes.
  };

  explicit ProtobufReader(std::string_view bytes) : size_(bytes.size()), window_(bytes) {}
  ProtobufReader(std::FILE* file, uint64_t size) : file_(file), size_(size) {}

  Span whole() const { return {0, size_}; }
  // These two take the first item out of `rest`.
  Field take_field(Span& rest);
  uint64_t take_varint(Span& rest);
  std::string text(Span content);

 private:
  std::string_view bytes_at(uint64_t offset);  // At least one.

  std::FILE* const file_ = nullptr;
  const uint64_t size_;
  std::string buffer_;
  std::string_view window_;  // The bytes from `window_at_` on.
  uint64_t window_at_ = 0;
};

}  // namespace opscope::onnxruntime
