// Small helpers for text.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace opscope {

inline bool ends_with(std::string_view text, std::string_view end) {
  return text.size() >= end.size() && text.substr(text.size() - end.size()) == end;
}

// The longest prefix of `text` that fits in `bytes` and does not end inside a UTF-8 character.
inline std::string_view truncate_utf8(std::string_view text, size_t bytes) {
  if (text.size() <= bytes) return text;
  while (bytes > 0 && (text[bytes] & 0xc0) == 0x80) --bytes;
  return text.substr(0, bytes);
}

// Makes any bytes, such as a file's name, fit for JSON. As in Python, a byte that is not valid
// UTF-8 becomes a lone surrogate, U+DC00 plus the byte.
inline std::string escaped_utf8(std::string_view text) {
  std::string result;
  for (size_t at = 0; at < text.size();) {
    const unsigned char lead = text[at];
    const size_t size = lead < 0x80 ? 1 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    bool is_valid = (lead < 0x80 || (lead >= 0xc2 && lead <= 0xf4)) && at + size <= text.size();
    for (size_t i = 1; is_valid && i < size; ++i) {
      // The narrower ranges leave out overlong forms, and code points past U+10FFFF.
      const unsigned char byte = text[at + i];
      const int least = i > 1 ? 0x80 : lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
      is_valid = byte >= least && byte <= (i == 1 && lead == 0xf4 ? 0x8f : 0xbf);
    }
    if (is_valid) {
      result += text.substr(at, size);
    } else {
      result += {'\xed', static_cast<char>(0xb0 | lead >> 6), static_cast<char>(lead & 0xbf)};
    }
    at += is_valid ? size : 1;
  }
  return result;
}

// The FNV-1a hash. Unlike std::hash, it is the same in every build, so it may be stored.
inline uint64_t hash_of(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : text) hash = (hash ^ byte) * 0x100000001b3;
  return hash;
}

inline std::string with_commas(uint64_t number) {
  std::string text = std::to_string(number);
  for (size_t at = text.size(); at > 3; at -= 3) text.insert(at - 3, ",");
  return text;
}

}  // namespace opscope
