#include "recorder/bucket_counts.h"

#include <atomic>
#include <thread>

#include "fixture.h"

namespace opscope::test {
namespace {

struct OneCount {
  Cell wide{};
  ByteCell low{};
  BucketCounts counts{&wide, &low};
};

TEST(any_number_can_be_added_to_any_count) {
  for (uint64_t first = 0; first < 600; ++first) {
    for (const uint64_t second : Numbers{0, 1, 127, 128, 129, 255, 256, 257, 511, kHour + 200}) {
      OneCount one;
      one.counts.add(0, first);
      one.counts.add(0, second);
      for (uint64_t more = 0; more < 260; ++more, one.counts.add_one(0)) {
        CHECK_EQ(one.counts.get(0), first + second + more);
      }
      one.counts.forget(0);
      CHECK_EQ(one.counts.get(0), 0);
    }
  }
}

TEST(a_count_that_is_read_while_it_rises_is_one_that_it_had) {
  constexpr uint64_t kLast = 2'000'000;
  OneCount one;
  std::atomic<uint64_t> added{0};
  std::thread writer([&] {
    for (uint64_t count = 1; count <= kLast; ++count) {
      one.counts.add_one(0);
      added.store(count, std::memory_order_release);
    }
  });
  for (uint64_t before = 0; before < kLast; before = added.load()) {
    const uint64_t count = one.counts.get(0);
    CHECK(before <= count && count <= added.load() + 1);
  }
  writer.join();
}

}  // namespace
}  // namespace opscope::test
