#include <atomic>
#include <numeric>
#include <optional>
#include <thread>

#include "allocations.h"
#include "fixture.h"

namespace opscope::test {
namespace {

// The values of the classes that have runs.
Numbers of_used(const Seen& seen, const std::string& name) {
  Numbers values;
  for (size_t i = 0; i < seen.column("class.count").size(); ++i) {
    if (seen.column("class.count")[i]) values.push_back(seen.column("class." + name)[i]);
  }
  return values;
}

void record_shaped(Rig& rig, std::vector<std::vector<intptr_t>> shapes, Ticks takes) {
  Run* const run = rig.begin();
  for (size_t i = 0; i < shapes.size(); ++i) run->add_input(i, shapes[i].data(), shapes[i].size());
  run->start();
  rig.execute(run, {{0, takes}});
  rig.finish(run);
}

TEST(a_class_is_each_dimension_rounded_up_to_a_power_of_two) {
  Rig rig;
  for (const intptr_t size : {5, 8, 9, 16, 0, 1, 2, 3, 4, 7}) rig.record_sized(size, 100 + size);
  const Seen seen = rig.look();
  CHECK_EQ(seen.column("run.shape_class"), Numbers{1, 1, 2, 2, 3, 4, 5, 6, 6, 1});
  CHECK_EQ(of_used(seen, "count"), Numbers{3, 2, 1, 1, 1, 2});
  CHECK_EQ(of_used(seen, "total_ns"), Numbers{320, 225, 100, 101, 102, 207});
  CHECK_EQ(of_used(seen, "max_ns"), Numbers{108, 116, 100, 101, 102, 104});
  // The first class has no row. The second's has two timed runs, and then the three operators.
  const Numbers& rows = seen.column("class.rows");
  CHECK_EQ(Numbers(rows.begin(), rows.begin() + 8), Numbers{0, 0, 0, 0, 2, 225, 0, 0});
  CHECK_EQ(seen.raw.texts.at("class.shapes").substr(0, 5), std::string("\1\0\1\4\0", 5));
}

TEST(a_million_shapes_take_no_memory_and_the_classes_add_up) {
  Rig rig;
  record_shaped(rig, {{1, 1}}, 1);
  const Block& block = rig.block();
  const AllocationHook hook = no_memory();
  for (intptr_t i = 0; i < 1'000'000; ++i) {
    const intptr_t shape[] = {i / 1000, i % 1000};
    Run* const run = rig.begin();
    run->add_input(0, shape, 2);
    run->start();
    ticks += 3;
    rig.finish(run);
  }
  // Only the first run of each further class asks for memory, for its description.
  CHECK_EQ(hook.count(), kMaxClasses - 2);
  uint64_t runs = 0;
  for (uint64_t i = 0; i < kMaxClasses; ++i) runs += block.classes.totals[i].count.get();
  CHECK_EQ(runs, 1'000'001);
}

TEST(a_failed_run_makes_no_class) {
  Rig rig;
  rig.record_sized(4, 1);
  rig.record_sized(4, 1, "", "bad");
  rig.record_sized(400, 1, "", "bad");
  CHECK_EQ(rig.look().column("run.shape_class"), Numbers{1, 1, kMaxClasses});
}

TEST(classes_belong_to_their_session_and_clear_spares_the_earlier_ones) {
  const Folder folder;
  std::optional<Rig> rig;
  folder.admit(rig.emplace());
  for (const intptr_t size : {1, 4, 4}) rig->record_sized(size, 10 * size);
  folder.admit(rig.emplace());
  const auto whole = [&] { return File(folder.only_slot()).look(); };
  for (int round = 0; round < 2; ++round) {
    rig->record_sized(4, 7);
    const Seen own = rig->look();
    CHECK_EQ(of_used(own, "total_ns"), Numbers{7});
    CHECK_EQ(of_used(own, "max_ns"), Numbers{7});
    CHECK_EQ(own.column("class.rows"), Numbers{1, 7, 0, 0});
    CHECK_EQ(own.column("class.histogram.count"), Numbers{1});
    CHECK_EQ(own.column("class.lifetime.count")[1], round + 1);
    CHECK_EQ(own.column("minute.classes")[1], 1);
    CHECK_EQ(whole().column("class.rows"), Numbers{0, 0, 0, 0, 3, 87, 0, 0});
    CHECK_EQ(whole().column("minute.classes")[1], 3);
    rig->clear();
    CHECK_EQ(of_used(rig->look(), "count"), Numbers{});
    CHECK_EQ(of_used(whole(), "total_ns"), Numbers{10, 80});
    CHECK_EQ(of_used(whole(), "min_ns"), Numbers{10, 40});
    CHECK_EQ(whole().column("class.rows"), Numbers{0, 0, 0, 0, 2, 80, 0, 0});
  }
}

TEST(each_minute_has_its_runs_by_class) {
  Rig rig;
  for (const intptr_t size : {1, 1, 4}) rig.record_sized(size, 1);
  ticks += 2 * kMinute;
  for (const intptr_t size : {4, 4, 4}) rig.record_sized(size, 1);
  const Numbers runs = rig.look().column("minute.classes");
  CHECK_EQ((Numbers{runs[0], runs[1], runs[kMaxClasses], runs[kMaxClasses + 1]}),
           Numbers{2, 1, 0, 3});
}

TEST(a_snapshot_has_the_rows_of_the_same_runs_as_its_totals) {
  Rig rig;
  rig.record_sized(1, 5);
  std::atomic<bool> is_over{false};
  std::thread writer([&] {
    for (int i = 0; !is_over; ++i) rig.record_sized(2 << i % 8, 5);
  });
  for (int i = 0; i < 300; ++i) {
    const Seen seen = rig.look();
    const Numbers counts = of_used(seen, "count");
    CHECK_EQ(std::accumulate(counts.begin(), counts.end(), int64_t{0}), seen.latency.count);
    for (size_t at = 1; at < counts.size(); ++at) {
      CHECK_EQ(seen.column("class.rows")[4 * at + 1], 5 * counts[at]);
    }
  }
  is_over = true;
  writer.join();
}

TEST(the_usual_duration_goes_by_the_dimensions_and_not_by_the_elements) {
  Rig rig;
  // A prefill and a decoding step with as many elements, beside an input that dwarfs both.
  for (int i = 0; i < 4; ++i) {
    record_shaped(rig, {{64}, {0}, {100'000}}, 5000);
    record_shaped(rig, {{1}, {63}, {100'000}}, 100);
    record_shaped(rig, {{1}, {33}, {100'000}}, 60);
  }
  const Numbers usual = rig.look().column("run.usual_ns");
  CHECK_EQ(Numbers(usual.end() - 3, usual.end()), Numbers{5000, 100, 60});
}

TEST(a_size_that_is_seldom_seen_has_the_usual_duration_of_its_kind) {
  Rig rig;
  for (const intptr_t side : {33, 41, 49, 57}) record_shaped(rig, {{side, 2048 / side + 1}}, 100);
  CHECK_EQ(rig.look().column("run.usual_ns"), Numbers{-1, -1, -1, 100});
}

}  // namespace
}  // namespace opscope::test
