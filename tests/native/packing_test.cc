#include "folder/packing.h"

#include <cstring>
#include <random>

#include "fixture.h"

namespace opscope::test {
namespace {

const std::byte* bytes_of(const std::string& text) {
  return reinterpret_cast<const std::byte*>(text.data());
}

// Zeroes, noise and repeats, in pieces of all lengths.
std::string mixed_bytes(std::mt19937_64& random) {
  std::string bytes = "x";
  for (int piece = random() % 60; piece > 0; --piece) {
    const uint64_t kind = random() % 3, back = 1 + random() % bytes.size();
    for (uint64_t left = random() % (1 << random() % 12); left > 0; --left) {
      bytes += kind == 0 ? '\0' : kind == 1 ? char(random()) : bytes[bytes.size() - back];
    }
  }
  return bytes;
}

TEST(what_is_packed_comes_back_the_same) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 200; ++round) {
    const std::string bytes = round ? mixed_bytes(random) : std::string(1 << 20, 'a');
    const std::string packed = pack(bytes_of(bytes), bytes.size());
    CHECK(is_packed(bytes_of(packed), packed.size()) && packed.size() % kPageBytes);
    const Pages again = unpack(bytes_of(packed), packed.size());
    CHECK_EQ(again.size(), bytes.size());
    CHECK(std::memcmp(again.data(), bytes.data(), bytes.size()) == 0);
  }
}

TEST(a_damaged_packing_is_refused_or_read_within_bounds) {
  std::mt19937_64 random(2);
  int refused = 0;
  for (int round = 0; round < 300; ++round) {
    const std::string bytes = mixed_bytes(random);
    std::string packed = pack(bytes_of(bytes), bytes.size());
    packed[kPackedMagic.size() +
           random() % std::min<size_t>(packed.size() - kPackedMagic.size(), 40)] = char(random());
    if (round % 4 == 0) packed.resize(1 + random() % packed.size());
    const std::vector<char> exact(packed.begin(), packed.end());
    refused += throws<DamagedBlock>(
        [&] { unpack(reinterpret_cast<const std::byte*>(exact.data()), exact.size()); });
  }
  CHECK(refused > 75);
}

}  // namespace
}  // namespace opscope::test
