#include "facts/sha256.h"

#include <array>
#include <cmath>
#include <cstdint>

namespace opscope {
namespace {

constexpr size_t kBlockBytes = 64, kRounds = 64;
using State = std::array<uint32_t, 8>;

// The standard's constants are the first 32 bits after the point of the roots of the first primes.
struct Constants {
  Constants() {
    const auto fraction = [](double root) {
      return static_cast<uint32_t>(std::ldexp(root - std::floor(root), 32));
    };
    for (uint32_t number = 2, found = 0; found < kRounds; ++number) {
      uint32_t divisor = 2;
      while (number % divisor) ++divisor;
      if (divisor < number) continue;
      if (found < initial.size()) initial[found] = fraction(std::sqrt(number));
      of_round[found++] = fraction(std::cbrt(number));
    }
  }
  State initial;
  std::array<uint32_t, kRounds> of_round;
};

uint32_t rotated(uint32_t word, int bits) { return word >> bits | word << (32 - bits); }

void add_block(State& state, const Constants& constants, const char* block) {
  uint32_t words[kRounds] = {};
  for (size_t i = 0; i < kBlockBytes; ++i) {
    words[i / 4] = words[i / 4] << 8 | static_cast<unsigned char>(block[i]);
  }
  for (size_t i = 16; i < kRounds; ++i) {
    const uint32_t far = words[i - 15], near = words[i - 2];
    words[i] = words[i - 16] + (rotated(far, 7) ^ rotated(far, 18) ^ far >> 3) + words[i - 7] +
               (rotated(near, 17) ^ rotated(near, 19) ^ near >> 10);
  }
  auto [a, b, c, d, e, f, g, h] = state;
  for (size_t i = 0; i < kRounds; ++i) {
    const uint32_t first = h + (rotated(e, 6) ^ rotated(e, 11) ^ rotated(e, 25)) +
                           ((e & f) ^ (~e & g)) + constants.of_round[i] + words[i];
    const uint32_t second =
        (rotated(a, 2) ^ rotated(a, 13) ^ rotated(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
    h = g, g = f, f = e, e = d + first, d = c, c = b, b = a, a = first + second;
  }
  const State result = {a, b, c, d, e, f, g, h};
  for (size_t i = 0; i < state.size(); ++i) state[i] += result[i];
}

}  // namespace

std::string sha256(std::string_view message) {
  const Constants constants;
  State state = constants.initial;
  const size_t whole = message.size() - message.size() % kBlockBytes;
  for (size_t at = 0; at < whole; at += kBlockBytes) add_block(state, constants, &message[at]);

  // The rest is followed by a set bit, zeros, and the message's length in bits.
  std::string rest = std::string(message.substr(whole)) + '\x80';
  while (rest.size() % kBlockBytes != kBlockBytes - 8) rest += '\0';
  const uint64_t bits = uint64_t{message.size()} * 8;
  for (int shift = 56; shift >= 0; shift -= 8) rest += static_cast<char>(bits >> shift);
  for (size_t at = 0; at < rest.size(); at += kBlockBytes) add_block(state, constants, &rest[at]);

  std::string digits;
  for (const uint32_t word : state) {
    for (int shift = 28; shift >= 0; shift -= 4) digits += "0123456789abcdef"[word >> shift & 15];
  }
  return digits;
}

}  // namespace opscope
