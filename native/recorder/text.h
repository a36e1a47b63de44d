// Truncates text to the block's size limits.
#pragma once

#include <cstddef>
#include <string_view>

namespace opscope {

// The longest prefix of `text` that fits in `bytes` and does not end inside a UTF-8 character.
inline std::string_view truncate_utf8(std::string_view text, size_t bytes) {
  if (text.size() <= bytes) return text;
  while (bytes > 0 && (text[bytes] & 0xc0) == 0x80) --bytes;
  return text.substr(0, bytes);
}

}  // namespace opscope
