#include "recorder/bucket_counts.h"

#include <atomic>
#include <thread>

#include "fixture.h"

namespace opscope::test {
namespace {

// A table of 64 series, with two chunks for each on average.
struct Table {
  std::vector<ByteCell> low = std::vector<ByteCell>(histogram_cells(64));
  std::vector<Cell32> owners = std::vector<Cell32>(BucketCounts::chunks_for(64, 2));
  std::vector<Cell32> carries = std::vector<Cell32>(owners.size() * kBucketsPerOctave);
  BucketCounts counts{low.data(), owners.data(), carries.data(), 2};
};

TEST(any_number_can_be_added_to_any_count) {
  Table one;
  for (uint64_t first = 0; first < 600; ++first) {
    for (const uint64_t second : Numbers{0, 1, 127, 128, 129, 255, 256, 257, 511, kMinute + 200}) {
      one.counts.add(9, 70, first);
      one.counts.add(9, 70, second);
      for (uint64_t more = 0; more < 260; ++more, one.counts.add_one(9, 70)) {
        CHECK_EQ(one.counts.get(9, 70), first + second + more);
      }
      one.counts.forget(9, 4);
      CHECK_EQ(one.counts.get(9, 70), 0);
    }
  }
}

TEST(without_a_free_chunk_a_bucket_stops_rising_until_one_is_freed) {
  Table table;
  for (uint64_t series = 63; series < 64; --series) {
    for (uint64_t octave = 0; octave < kOctaves; ++octave)
      table.counts.add(series, octave * kBucketsPerOctave, 1000);
  }
  const uint64_t last = (kOctaves - 1) * kBucketsPerOctave;
  CHECK_EQ(table.counts.get(0, last), 1000);
  CHECK_EQ(table.counts.get(63, last), 1000);
  table.counts.add_one(62, last);
  CHECK_EQ(table.counts.get(62, last), 255);
  table.counts.forget(63, 1);
  table.counts.add_one(62, last);
  CHECK_EQ(table.counts.get(62, last), 256);
}

TEST(a_count_that_is_read_while_it_rises_is_one_that_it_had) {
  constexpr uint64_t kLast = 2'000'000;
  Table one;
  std::atomic<uint64_t> added{0};
  std::thread writer([&] {
    for (uint64_t count = 1; count <= kLast; ++count) {
      one.counts.add_one(9, 70);
      added.store(count, std::memory_order_release);
    }
  });
  for (uint64_t before = 0; before < kLast; before = added.load()) {
    const uint64_t count = one.counts.get(9, 70);
    CHECK(before <= count && count <= added.load() + 1);
  }
  writer.join();
}

}  // namespace
}  // namespace opscope::test
