// The native reader and the next session, on a sound block after the edits of blocks.py, whose
// meaning this shares.
#include <sanitizer/asan_interface.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iterator>
#include <stdexcept>
#include <vector>

#include "folder/packing.h"
#include "reader/block_view.h"
#include "reader/own_snapshots.h"
#include "recorder/upkeep.h"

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
  const ArrayEntry& entry =
      reinterpret_cast<const ArrayEntry*>(&header + 1)[edit.array % header.array_count];
  if (!entry.count) return;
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

void read(size_t size, opscope::Request request, bool is_dead) try {
  const auto* const data = reinterpret_cast<const std::byte*>(block.data());
  // A live writer in the middle of a change is waited for, which would be most of the time spent.
  if (is_dead || opscope::BlockView(data, size).counter("sequence").get(0) % 2) {
    request.dead_session = opscope::session_in(data, size);
  }
  opscope::take_snapshot(data, size, request);
} catch (const opscope::DamagedBlock&) {
}

// A session takes the block over if the folder would let it, records, and later retires it.
void go_on(size_t size) try {
  using namespace opscope;
  Pages pages(size);
  std::memcpy(pages.data(), block.data(), size);
  std::unique_ptr<Block> opened = Block::open(std::move(pages));
  if (!opened) return;
  take_snapshot(opened->data(), size, {0, true, session_in(opened->data(), size)});
  struct Once : Storage {
    void claim(const Tenant& tenant) override {
      if (block && tenant.can_use(*block)) tenant.move_in(std::move(block), nullptr);
    }
    std::unique_ptr<Block> block;
  };
  auto storage = std::make_unique<Once>();
  storage->block = std::move(opened);
  Recorder recorder({1}, 1, 1);
  recorder.store_in(std::move(storage), {});
  const OperatorId op = recorder.add_operator({"new", "", "", -1, kNoOperator, {}});
  recorder.first_seen(op, {});
  for (const Ticks takes : {10, 10, 10, 10, 100'000, 0, 10}) {
    if (!takes) recorder.clear();
    Run* const run = recorder.begin();
    run->start();
    for (int i = 0; i < 20; ++i) run->add(op, now(), now());
    if (takes > 10) run->set_error("bad");
    recorder.end(run, now() + takes);
  }
  const auto writer = recorder.parts().back().writer;
  own_snapshots(recorder);
  give_up_ring_and_history(writer->block());
  const std::string packed = pack(writer->block().data(), writer->block().size());
  const Pages again = unpack(reinterpret_cast<const std::byte*>(packed.data()), packed.size());
  if (std::memcmp(again.data(), writer->block().data(), again.size()) != 0) std::abort();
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
  read(size, {0, false}, true);
  read(size, {3, false}, false);
  read(size, {0, true}, true);
  if (size) go_on(size);
  ASAN_UNPOISON_MEMORY_REGION(block.data() + size, block.size() - size);
  for (const auto& [at, count] : changed) std::memcpy(&block[at], &sound[at], count);
  changed.clear();
  return 0;
}
