#include "reader/block_view.h"

#include <cstring>
#include <functional>
#include <random>
#include <stdexcept>
#include <utility>

#include "fixture.h"

namespace opscope::test {
namespace {

// The bytes of a block with two runs and one in flight, free to be damaged.
class BlockCopy {
 public:
  BlockCopy() {
    Rig rig({8, 3, 1, 4});
    const Folder folder;
    folder.admit(rig);
    rig.record({{0, 5}, {1, 6}}, "first");
    ticks += kMinute;
    rig.record_sized(2, 7, "second", "bad");
    Run* const run = rig.start("third", 3);
    rig.execute(run, {{0, 8}, {1, 9}});
    bytes.assign(rig.block().data(), rig.block().data() + rig.block().size());
    session_ = session_in(bytes.data(), bytes.size());
    rig.finish(run);
  }

  Header& header() { return *reinterpret_cast<Header*>(bytes.data()); }

  ArrayEntry* entries() { return reinterpret_cast<ArrayEntry*>(&header() + 1); }

  ArrayEntry& entry(const std::string& name) {
    for (uint64_t i = 0; i < header().array_count; ++i) {
      if (entries()[i].name == name) return entries()[i];
    }
    fail(__FILE__, __LINE__, "no array is named " + name);
  }

  void set_first(const std::string& name, uint64_t value) {
    std::memcpy(&bytes[entry(name).offset], &value, entry(name).item_bytes);
  }

  Snapshot snapshot(bool status_only = false) const {
    return take_snapshot(bytes.data(), bytes.size(), {0, status_only, session_});
  }
  bool is_refused() const {
    return throws<DamagedBlock>([&] { snapshot(); });
  }

  std::vector<std::byte> bytes;

 private:
  uint64_t session_;
};

bool refused_after(const std::function<void(BlockCopy&)>& damage) {
  BlockCopy copy;
  damage(copy);
  return copy.is_refused();
}

TEST(a_block_reads_the_same_at_another_address) {
  const Seen seen(BlockCopy().snapshot());
  CHECK_EQ(seen.column("event.duration_ns"), Numbers{5, 6, 7});
  CHECK_EQ(seen.runs.at(1).tag, "second");
}

TEST(arrays_are_found_by_name_among_unknown_ones) {
  BlockCopy copy;
  const Snapshot expected = copy.snapshot();
  copy.entry("run.shapes_hash") = copy.entry("run.id");
  copy.entry("run.id") = {"from.a.newer.writer", 3, 3, ~uint64_t{0}, 7};
  CHECK(copy.snapshot().columns == expected.columns);
}

TEST(a_missing_array_is_not_recorded) {
  BlockCopy whole;
  Texts required;
  for (uint64_t i = 0; i < whole.header().array_count; ++i) {
    BlockCopy copy = whole;
    const std::string name = copy.entries()[i].name;
    copy.entries()[i].name[0] = '?';
    if (copy.is_refused()) {
      required.push_back(name);
    } else {
      CHECK_EQ(copy.snapshot().columns.at("totals.total_ns").at(kRunSeries), 18);
    }
  }
  CHECK_EQ(required, Texts{"counters.sequence", "totals.count", "totals.total_ns"});

  for (const char* name : {"run.idle_ns", "minute.number", "event.second"})
    whole.entry(name).count = 0;
  const Seen seen(whole.snapshot());
  CHECK_EQ(seen.column("run.idle_ns"), Numbers{-1, -1});
  CHECK_EQ(seen.column("run.duration_ns"), Numbers{11, 7});
  CHECK_EQ(seen.column("minute.number").size() + seen.column("event.operator").size(), 0);
}

TEST(a_damaged_header_is_refused) {
  CHECK(refused_after([](BlockCopy& copy) { copy.header().magic[0] = 'x'; }));
  CHECK(refused_after([](BlockCopy& copy) { copy.header().array_count = 1 << 20; }));
  CHECK(refused_after([](BlockCopy& copy) { copy.header().array_count = 0; }));
  CHECK(refused_after([](BlockCopy& copy) { ++copy.header().version; }));
}

TEST(a_block_cut_short_is_refused) {
  const BlockCopy whole;
  for (const size_t size :
       {size_t{0}, sizeof(Header) - 1, sizeof(Header), whole.bytes.size() / 2}) {
    const std::vector<std::byte> part(whole.bytes.begin(), whole.bytes.begin() + size);
    CHECK(throws<DamagedBlock>([&] { take_snapshot(part.data(), part.size(), {}); }));
  }
}

TEST(a_damaged_entry_is_refused) {
  const std::function<void(ArrayEntry&)> damages[] = {
      [](ArrayEntry& entry) { entry.item_bytes = 3; },
      [](ArrayEntry& entry) { entry.stride_bytes = 0; },
      [](ArrayEntry& entry) { entry.stride_bytes += 1; },
      [](ArrayEntry& entry) { entry.offset += 1; },
      [](ArrayEntry& entry) { entry.offset = ~uint64_t{7}; },
      [](ArrayEntry& entry) { entry.count = (uint64_t{1} << 62) + 1; },
  };
  BlockCopy copy;
  for (const char* name : {"counters.sequence", "run.flags", "event.first", "histograms.carries"}) {
    ArrayEntry& entry = copy.entry(name);
    const ArrayEntry sound = entry;
    for (const auto& damage : damages) {
      damage(entry);
      CHECK(copy.is_refused());
      entry = sound;
    }
  }
}

TEST(counts_beyond_their_arrays_are_refused) {
  for (const char* name : {"counters.operators", "counters.text_bytes", "totals.count",
                           "run.event_count", "run.shape_words", "run.error_bytes"}) {
    CHECK(refused_after([&](BlockCopy& copy) { copy.set_first(name, 60'000); }));
  }
  CHECK(refused_after([](BlockCopy& copy) { copy.set_first("counters.operators", kAbsent); }));
  CHECK(refused_after([](BlockCopy& copy) { copy.entry("histograms.carries").count = 1; }));
  CHECK(refused_after([](BlockCopy& copy) { copy.entry("histograms.low").count = 1; }));
  CHECK(refused_after([](BlockCopy& copy) { copy.entry("minute.number").count *= 2; }));
}

TEST(a_change_that_stands_still_does_not_hold_up_a_reader_for_good) {
  BlockCopy copy;
  copy.set_first("counters.sequence",
                 7);  // As while the second run was counted. A takeover adds 4.
  const Seen seen(take_snapshot(copy.bytes.data(), copy.bytes.size(), {}));
  CHECK_EQ(seen.column("totals.total_ns"), Numbers{11, 5, 6, 0});
}

// Mostly the edges, where sums wrap and bounds are missed by one.
uint64_t damaged(uint64_t sound, std::mt19937_64& random) {
  const uint64_t bit = uint64_t{1} << random() % 64, small = random() % 10;
  const uint64_t choices[] = {small, ~small, bit, bit - 1, sound ^ bit, sound + 1, random()};
  return choices[random() % std::size(choices)];
}

TEST(random_damage_to_any_array_is_refused_or_read_within_bounds) {
  BlockCopy copy;
  uint64_t rate;
  const double coarse = 50;  // Ticks times this can overflow.
  std::memcpy(&rate, &coarse, sizeof rate);
  copy.set_first("counters.ns_per_tick", rate);
  const Header header = copy.header();

  // For each array, the places of its items that are in use, and of its first.
  std::vector<std::vector<uint64_t*>> places(header.array_count);
  for (uint64_t i = 0; i < header.array_count; ++i) {
    const ArrayEntry& entry = copy.entries()[i];
    for (uint64_t item = 0; item < entry.count; ++item) {
      const uint64_t at = (entry.offset + item * entry.stride_bytes) / 8 * 8;
      auto* const word = reinterpret_cast<uint64_t*>(&copy.bytes[at]);
      if (*word || item == 0) places[i].push_back(word);
    }
  }
  std::mt19937_64 random(1);
  uint64_t refused = 0, rounds = header.array_count * 20;
  for (uint64_t round = 0; round < rounds; ++round) {
    std::vector<std::pair<uint64_t*, uint64_t>> sound;
    for (uint64_t i = round % places.size(); sound.empty() || random() % 2;
         i = random() % places.size()) {
      ArrayEntry& entry = copy.entries()[i];
      uint64_t* const word = random() % 8   ? places[i][random() % places[i].size()]
                             : random() % 2 ? &entry.count
                                            : &entry.offset;
      sound.emplace_back(word, std::exchange(*word, damaged(*word, random)));
    }
    refused += throws<DamagedBlock>([&] { copy.snapshot(random() % 4 == 0); });
    for (; !sound.empty(); sound.pop_back()) *sound.back().first = sound.back().second;
  }
  CHECK(refused > rounds / 10 && refused < rounds * 9 / 10);
  CHECK(!copy.is_refused());
}

TEST(ticks_too_far_apart_to_convert_are_refused) {
  for (const std::string name :
       {"counters.anchor_ticks", "flight.event.start", "flight.event.end"}) {
    BlockCopy copy;
    const ArrayEntry entry = copy.entry(name);
    // The run in flight has the last of the 32 flights.
    const uint64_t at = entry.offset + entry.count / 32 * 31 * entry.stride_bytes,
                   far = kAbsent / 2;
    std::memcpy(&copy.bytes[at], &far, sizeof far);
    CHECK(copy.is_refused());
  }
}

}  // namespace
}  // namespace opscope::test
