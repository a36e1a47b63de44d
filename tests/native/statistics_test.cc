#include "fixture.h"
#include "recorder/histogram.h"

namespace opscope::test {
namespace {

TEST(a_new_recorder_is_empty) {
  const Seen seen = Rig().look();
  CHECK_EQ(seen.latency.totals(), Numbers{0, 0, 0, 0});
  CHECK_EQ(seen.runs.size(), 0);
  CHECK_EQ(seen.counter("overwritten_runs"), 0);
  CHECK_EQ(seen.counter("first_run_ns"), -1);
}

TEST(totals_are_exact) {
  Rig rig;
  rig.record({{0, 1001}, {1, 7}});
  rig.record({{0, 333}, {1, 0}, {1, 9}});
  rig.record({{0, 500}});
  const Seen seen = rig.look();
  CHECK_EQ(seen.latency.totals(), Numbers{3, 1850, 342, 1008});
  CHECK_EQ(seen.operators[0].totals(), Numbers{3, 1834, 333, 1001});
  CHECK_EQ(seen.operators[1].totals(), Numbers{3, 16, 0, 9});
  CHECK_EQ(seen.operators[2].totals(), Numbers{0, 0, 0, 0});
  CHECK_EQ(seen.counter("first_run_ns"), 1008);
  CHECK_EQ(seen.counter("timed_runs"), 3);
  CHECK_EQ(seen.counter("timed_ns"), 1850);
  CHECK(!rig.fault());
}

TEST(histograms_count_each_duration) {
  Rig rig;
  rig.record({{0, 5}, {0, 64}, {0, 65}, {0, 1000}, {1, 5}});
  const Seen seen = rig.look();
  CHECK(seen.operators[0].buckets == std::map<int64_t, int64_t>{{5, 1}, {64, 2}, {190, 1}});
  CHECK(seen.operators[1].buckets == std::map<int64_t, int64_t>{{5, 1}});
  CHECK(seen.latency.buckets == std::map<int64_t, int64_t>{{195, 1}});
}

TEST(bucket_numbers_are_fixed) {
  for (uint64_t ns = 0; ns <= 64; ++ns) CHECK_EQ(bucket_of(ns), ns);
  CHECK_EQ(bucket_of(127), 95);
  CHECK_EQ(bucket_of(128), 96);
  CHECK_EQ(bucket_of(1'000'000), 509);
  CHECK_EQ(bucket_of((uint64_t{63} << 38) - 1), 1278);
  CHECK_EQ(bucket_of(uint64_t{1} << 44), 1279);
  CHECK_EQ(bucket_of(~uint64_t{0}), 1279);
}

TEST(buckets_leave_no_gaps_and_are_within_two_percent) {
  uint64_t low = 64;
  for (uint64_t bucket = 64; bucket < kOctaves * kBucketsPerOctave; ++bucket) {
    const uint64_t high = low + (uint64_t{1} << (bucket / 32 - 1)) - 1;
    CHECK_EQ(bucket_of(low), bucket);
    CHECK_EQ(bucket_of(high), bucket);
    CHECK((high - low) / 2.0 <= 0.016 * low);
    low = high + 1;
  }
}

TEST(every_series_and_bucket_has_its_own_cell) {
  constexpr uint64_t kSeries = 2 * kSeriesPerGroup + 1;
  std::vector<bool> used(histogram_cells(kSeries));
  for (uint64_t series = 0; series < kSeries; ++series) {
    for (uint64_t bucket = 0; bucket < kOctaves * kBucketsPerOctave; ++bucket) {
      CHECK(!used.at(histogram_cell(series, bucket)));
      used[histogram_cell(series, bucket)] = true;
    }
  }
}

TEST(minutes_and_hours_do_not_wrap) {
  constexpr int64_t kMinutes = 300 * kSecond + 1, kHours = 30 * 3600 * kSecond + 1;
  Rig rig;
  rig.record({{0, kMinutes}, {0, kHours}, {1, 1}});
  const Seen seen = rig.look();
  CHECK_EQ(seen.operators[0].totals(), Numbers{2, kMinutes + kHours, kMinutes, kHours});
  CHECK(seen.operators[0].buckets == std::map<int64_t, int64_t>{{1090, 1}, {1279, 1}});
  CHECK_EQ(seen.runs[0].starts_ns, Numbers{0, kMinutes, kMinutes + kHours});
  CHECK_EQ(seen.runs[0].durations_ns, Numbers{kMinutes, kHours, 1});
  CHECK_EQ(seen.runs[0].duration_ns, kMinutes + kHours + 1);
}

TEST(rounded_ticks_still_add_up_to_the_run) {
  Rig rig({}, 0.375);
  rig.record({{0, 7}, {1, 7}, {2, 7}, {0, 3}});
  const SeenRun run = rig.look().runs.at(0);
  CHECK_EQ(run.starts_ns, Numbers{0, 2, 5, 7});
  CHECK_EQ(run.durations_ns, Numbers{2, 3, 2, 2});
  CHECK_EQ(run.duration_ns, 9);
}

TEST(a_counter_that_steps_back_gives_no_negative_time) {
  Rig rig;
  Run* run = rig.start();
  run->add(0, ticks + 10, ticks + 8);
  run->add(1, ticks - 2, ticks + 3);
  rig.end(run, ticks - 1);
  const SeenRun seen = rig.look().runs.at(0);
  CHECK_EQ(seen.starts_ns, Numbers{10, 0});
  CHECK_EQ(seen.durations_ns, Numbers{0, 3});
  CHECK_EQ(seen.duration_ns, 0);
}

}  // namespace
}  // namespace opscope::test
