#include "onnxruntime/protobuf_reader.h"

#include <stdexcept>

namespace opscope::onnxruntime {
namespace {

enum WireType { kVarint = 0, kFixed64 = 1, kWithLength = 2, kFixed32 = 5 };
constexpr size_t kWindowBytes = 8192;

[[noreturn]] void refuse() { throw std::runtime_error("the protobuf message is damaged"); }

}  // namespace

std::string_view ProtobufReader::bytes_at(uint64_t offset) {
  if (offset < window_at_ || offset - window_at_ >= window_.size()) {
    if (!file_ || fseeko(file_, static_cast<off_t>(offset), SEEK_SET) != 0) refuse();
    buffer_.resize(kWindowBytes);
    window_ = {buffer_.data(), std::fread(buffer_.data(), 1, buffer_.size(), file_)};
    window_at_ = offset;
    if (window_.empty()) refuse();
  }
  return window_.substr(offset - window_at_);
}

uint64_t ProtobufReader::take_varint(Span& rest) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && rest.begin < rest.end; shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes_at(rest.begin++)[0]);
    value |= uint64_t(byte & 0x7f) << shift;
    if (byte < 0x80) return value;
  }
  refuse();
}

ProtobufReader::Field ProtobufReader::take_field(Span& rest) {
  const uint64_t tag = take_varint(rest), number = tag >> 3, type = tag & 7;
  if (number == 0) refuse();
  if (type == kVarint) {
    const uint64_t begin = rest.begin;
    take_varint(rest);
    return {number, false, {begin, rest.begin}};
  }
  if (type != kWithLength && type != kFixed64 && type != kFixed32) refuse();
  const uint64_t length = type == kWithLength ? take_varint(rest) : type == kFixed64 ? 8 : 4;
  if (length > rest.end - rest.begin) refuse();
  rest.begin += length;
  return {number, type == kWithLength, {rest.begin - length, rest.begin}};
}

std::string ProtobufReader::text(Span content) {
  std::string found;
  while (content.begin < content.end) {
    const std::string_view part = bytes_at(content.begin).substr(0, content.end - content.begin);
    found += part;
    content.begin += part.size();
  }
  return found;
}

}  // namespace opscope::onnxruntime
