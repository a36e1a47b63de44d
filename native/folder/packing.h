// Packs a block that no session writes to any more. Such a block is mostly zeroes, and the rest is
// mostly names that resemble each other.
//
// A packed block is kPackedMagic, the block's size as a number, and then steps. A number is stored
// 7 bits at a time, lowest first, and each byte but its last has the top bit set. A step starts
// with one byte. Its high half counts the bytes that are to be copied as they are; if it is 15, a
// number follows that adds to it. Then come those bytes. The low half says what follows them in the
// block:
//   0 to 13   that many zeroes
//   14        zeroes, and a number says how many
//   15        a repeat of earlier bytes, and two numbers say how many and how far back
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "recorder/platform.h"

namespace opscope {

constexpr std::string_view kPackedMagic = "opscopz\x01";

// The result is never a whole number of pages long, and a block always is. So a file's size tells
// whether it is packed.
std::string pack(const std::byte* block, size_t size);

inline bool is_packed(const std::byte* data, size_t size) {
  return std::string_view(reinterpret_cast<const char*>(data), size)
             .substr(0, kPackedMagic.size()) == kPackedMagic;
}

// Throws DamagedBlock or std::bad_alloc. The pages that hold only zeroes are not touched.
Pages unpack(const std::byte* data, size_t size);

}  // namespace opscope
