#include "folder/packing.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <utility>
#include <vector>

#include "reader/damaged_block.h"

namespace opscope {
namespace {

constexpr uint64_t kLongCopy = 15, kManyZeroes = 14, kRepeat = 15, kMinRepeat = 6;
// A small file must not be able to demand much memory. A larger block is not packed.
constexpr uint64_t kMaxBlockBytes = uint64_t{1} << 30, kMaxGrowth = 64;

void put_number(std::string& packed, uint64_t number) {
  for (; number >= 128; number >>= 7) packed += static_cast<char>(number | 128);
  packed += static_cast<char>(number);
}

size_t zeroes_at(std::string_view rest) {
  static const char zeroes[256] = {};
  size_t count = 0;
  while (rest.substr(count, sizeof zeroes) == std::string_view(zeroes, sizeof zeroes))
    count += sizeof zeroes;
  return std::min(rest.find_first_not_of('\0', count), rest.size());
}

class Input {
 public:
  explicit Input(std::string_view rest) : rest_(rest) {}

  std::string_view take(uint64_t count) {
    require(count <= rest_.size());
    rest_.remove_prefix(count);
    return {rest_.data() - count, count};
  }

  uint64_t number() {
    uint64_t number = 0;
    for (int shift = 0;; shift += 7) {
      require(shift < 56);
      const auto byte = static_cast<uint8_t>(take(1)[0]);
      number |= uint64_t{byte & 127u} << shift;
      if (byte < 128) return number;
    }
  }

  static void require(bool holds) {
    if (!holds) throw DamagedBlock("the packed recording is unsound");
  }

 private:
  std::string_view rest_;
};

}  // namespace

std::string pack(const std::byte* block, size_t size) {
  if (size > kMaxBlockBytes) throw std::length_error("the recording is too large to pack");
  const std::string_view bytes(reinterpret_cast<const char*>(block), size);
  std::string packed(kPackedMagic);
  put_number(packed, size);
  std::vector<uint32_t> last_seen(1 << 14);  // Where each hash of four bytes last occurred.
  uint64_t repeated = 0;
  for (size_t copy_from = 0, at = 0; copy_from < size;) {
    const size_t zeroes = zeroes_at(bytes.substr(at));
    size_t length = 0, earlier = 0;
    if (!zeroes && size - at >= kMinRepeat) {
      uint32_t word;
      std::memcpy(&word, &bytes[at], sizeof word);
      earlier = std::exchange(last_seen[word * 2654435761u >> 18], at);
      const size_t most =
          earlier < at ? std::min(size - at, kMaxGrowth * packed.size() - repeated) : 0;
      while (length < most && bytes[earlier + length] == bytes[at + length]) ++length;
    }
    if (!zeroes && length < kMinRepeat && at < size) {
      ++at;
      continue;
    }
    const bool repeats = length >= kMinRepeat;
    const uint64_t copied = at - copy_from,
                   kind = repeats ? kRepeat : std::min<uint64_t>(zeroes, kManyZeroes);
    packed += static_cast<char>(std::min(copied, kLongCopy) << 4 | kind);
    if (copied >= kLongCopy) put_number(packed, copied - kLongCopy);
    packed += bytes.substr(copy_from, copied);
    if (kind >= kManyZeroes) put_number(packed, repeats ? length : zeroes);
    if (repeats) put_number(packed, at - earlier);
    repeated += repeats ? length : 0;
    copy_from = at += repeats ? length : zeroes;
  }
  if (packed.size() % kPageBytes == 0) packed += '\0';
  return packed;
}

Pages unpack(const std::byte* data, size_t size) {
  Input input({reinterpret_cast<const char*>(data), size});
  input.take(kPackedMagic.size());
  const uint64_t block_bytes = input.number();
  Input::require(block_bytes > 0 && block_bytes <= kMaxBlockBytes);
  Pages block(block_bytes);
  std::byte* const bytes = block.data();
  uint64_t at = 0, repeated = 0;
  const auto advance = [&](uint64_t count) {
    Input::require(count <= block_bytes - at);
    return std::exchange(at, at + count);
  };
  while (at < block_bytes) {
    const uint64_t step = static_cast<uint8_t>(input.take(1)[0]), kind = step % 16;
    const std::string_view copied =
        input.take(step / 16 + (step / 16 == kLongCopy ? input.number() : 0));
    std::memcpy(bytes + advance(copied.size()), copied.data(), copied.size());
    uint64_t from = advance(kind >= kManyZeroes ? input.number() : kind);
    if (kind != kRepeat) continue;
    const uint64_t back = input.number();
    Input::require(back > 0 && back <= from && (repeated += at - from) <= kMaxGrowth * size);
    for (; from < at; ++from) bytes[from] = bytes[from - back];
  }
  return block;
}

}  // namespace opscope
