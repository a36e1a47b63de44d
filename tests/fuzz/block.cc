// The native reader, on a sound block after the edits of blocks.py, whose meaning this shares.
#include <sanitizer/asan_interface.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iterator>
#include <stdexcept>
#include <vector>

#include "reader/block_view.h"
#include "reader/snapshot.h"

namespace {

using opscope::ArrayEntry;
using opscope::Header;

enum Kind : uint8_t { kSet, kAdd, kFill, kEntry, kKinds };

struct Edit {
  uint8_t kind, array;
  uint16_t item;
  uint32_t cut;
  uint64_t value;
};

constexpr uint64_t kMaxFilled = 4096;
constexpr uint32_t kCutsFrom = 0xff000000;

std::vector<char> sound_block() {
  std::ifstream file(std::getenv("SEED_BLOCK"), std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

const std::vector<char> sound = sound_block();
std::vector<char> block = sound;
std::vector<std::pair<uint64_t, uint64_t>> changed;

void write(uint64_t at, uint64_t bytes, uint64_t value) {
  std::memcpy(&block[at], &value, bytes);
  changed.emplace_back(at, bytes);
}

void apply(const Edit& edit) {
  const auto& header = *reinterpret_cast<const Header*>(sound.data());
  const ArrayEntry& entry = header.arrays[edit.array % header.array_count];
  const auto place = [&](uint64_t item) {
    return entry.offset + item % entry.count * entry.stride_bytes;
  };
  uint64_t old = 0;
  std::memcpy(&old, &block[place(edit.item)], entry.item_bytes);
  switch (edit.kind % kKinds) {
    case kSet:
      return write(place(edit.item), entry.item_bytes, edit.value);
    case kAdd:
      return write(place(edit.item), entry.item_bytes, old + static_cast<int8_t>(edit.value));
    case kFill:
      for (uint64_t item = 0; item < std::min(entry.count, kMaxFilled); ++item) {
        write(place(item), entry.item_bytes, edit.value);
      }
      return;
    default:
      const char* const sizes = reinterpret_cast<const char*>(&entry.item_bytes);
      return write(sizes - sound.data() + edit.item % 3 * 8, 8, edit.value);
  }
}

void read(size_t size, opscope::Request request) try {
  const auto* const data = reinterpret_cast<const std::byte*>(block.data());
  // A live writer in the middle of a change is waited for, which would be most of the time spent.
  request.writer_is_dead |= opscope::BlockView(data, size).counter("sequence").get() % 2;
  opscope::take_snapshot(data, size, request);
} catch (const opscope::DamagedBlock&) {
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t bytes) {
  size_t size = block.size();
  for (Edit edit; bytes >= sizeof edit; data += sizeof edit, bytes -= sizeof edit) {
    std::memcpy(&edit, data, sizeof edit);
    apply(edit);
    if (edit.cut >= kCutsFrom) size = (edit.cut - kCutsFrom) % block.size();
  }
  ASAN_POISON_MEMORY_REGION(block.data() + size, block.size() - size);
  read(size, {0, false, true});
  read(size, {3, false, false});
  read(size, {0, true, true});
  ASAN_UNPOISON_MEMORY_REGION(block.data() + size, block.size() - size);
  for (const auto& [at, count] : changed) std::memcpy(&block[at], &sound[at], count);
  changed.clear();
  return 0;
}
