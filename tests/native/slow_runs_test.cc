#include <algorithm>
#include <thread>
#include <tuple>

#include "allocations.h"
#include "fixture.h"

namespace opscope::test {
namespace {

// Four of the slowest, four failures and eight outliers.
constexpr Sizes kSixteenSlow{64, 8, 1, 16};

void steady(Rig& rig, int runs, Ticks takes = 100, intptr_t elements = 1) {
  for (int i = 0; i < runs; ++i) rig.record_sized(elements, takes, "steady");
}

// Runs that fill the slowest, and are no outliers, as they are what is usual for their size.
void fill_slowest(Rig& rig) {
  for (int i = 0; i < 4; ++i) rig.record_sized(1 << 20, kSecond, "large");
}

// Of `turns` events that take 1, 2, 3... ticks inside operator 1, which ends last.
void record_turns(Rig& rig, OperatorId body, Ticks turns, const std::string& tag, bool fails) {
  Run* const run = rig.start(tag, 1);
  const Ticks start = ticks;
  for (Ticks turn = 1; turn <= turns; ++turn) rig.execute(run, {{body, turn}});
  run->add(1, start, ticks);
  if (fails) run->set_error("no");
  rig.finish(run);
}

TEST(a_slow_run_is_kept_whole_after_the_ring_wraps) {
  Rig rig(kSixteenSlow);
  fill_slowest(rig);
  steady(rig, 59);  // So that its events straddle the ring's end.
  ticks += 30;
  const int64_t started_at = wall_offset_ns + ticks;
  Run* const run = rig.start("stall", 1);
  rig.execute(run, {{0, 10}, {1, 5000}, {2, 30}});
  rig.finish(run);
  steady(rig, 500);

  const Seen seen = rig.look();
  CHECK_EQ(seen.runs.front().id, 501);
  CHECK_EQ(seen.slow_tags(), Texts{"large", "stall"});
  const SeenRun kept = seen.kept_as("stall").at(0);
  CHECK_EQ(kept.shapes, Numbers{0, 1, 1});
  CHECK_EQ(kept.operators, Numbers{0, 1, 2});
  CHECK_EQ(kept.starts_ns, Numbers{0, 10, 5010});
  CHECK_EQ(kept.durations_ns, Numbers{10, 5000, 30});
  const Numbers& ids = seen.column("kept.run.id");
  const size_t row = std::find(ids.begin(), ids.end(), 64) - ids.begin();
  Numbers fields;
  for (const std::string name : {"started_at_ns", "duration_ns", "thread", "idle_ns", "concurrency",
                                 "flags", "cpu_ns", "usual_ns", "reached"}) {
    fields.push_back(seen.column("kept.run." + name).at(row));
  }
  CHECK_EQ(fields, Numbers{started_at, 5040, int64_t(native_thread_id()), 30, 1, 0, -1, 100, -1});
}

TEST(the_longest_details_are_kept_whole_in_every_slot) {
  Rig rig(kSixteenSlow);
  const std::vector<intptr_t> shape(kShapeWords - 2, 1);
  for (char mark = 'a'; mark < 'k'; ++mark) {
    Run* const run = rig.start();
    run->set_tag(std::string(kTagBytes, mark));
    run->add_input(mark, shape.data(), shape.size());
    run->set_error(std::string(kErrorBytes, mark));
    rig.finish(run);
  }
  const Seen seen = rig.look();
  CHECK_EQ(seen.column("kept.run.id"), Numbers{9, 10, 7, 8});
  for (const SeenRun& run : seen.kept) {
    const char mark = 'a' + run.id - 1;
    Numbers shapes(kShapeWords, 1);
    shapes[0] = mark;
    shapes[1] = shape.size();
    CHECK_EQ(run.tag, std::string(kTagBytes, mark));
    CHECK_EQ(run.shapes, shapes);
    CHECK_EQ(run.error, std::string(kErrorBytes, mark));
  }
}

TEST(a_long_warm_up_does_not_crowd_out_a_stall) {
  Rig rig(kSixteenSlow);
  for (int i = 0; i < 200; ++i) rig.record_sized(1, 1'000'000, "warm-up");
  steady(rig, 150);
  rig.record_sized(1, 300, "stall");
  steady(rig, 200);
  CHECK_EQ(rig.look().slow_tags(), Texts{"stall", "warm-up"});
}

TEST(many_old_spikes_do_not_crowd_out_a_stall) {
  for (const bool are_alike : {true, false}) {
    Rig rig(kSixteenSlow);
    for (int i = 0; i < 40; ++i) {
      steady(rig, 5);
      rig.record_sized(1, 10'000 << (are_alike ? 0 : i % 12), "spike");
    }
    steady(rig, 5);
    rig.record_sized(1, 900, "stall");
    for (int i = 0; i < 2; ++i) rig.record_sized(1, 250, "small");
    CHECK_EQ(rig.look().slow_tags(), Texts{"small", "spike", "stall"});
  }
}

TEST(a_stream_of_small_outliers_does_not_push_out_a_large_one) {
  Rig rig(kSixteenSlow);
  fill_slowest(rig);
  steady(rig, 5);
  rig.record_sized(1, 10'000, "rare");
  for (int i = 0; i < 300; ++i) {
    steady(rig, 3);
    rig.record_sized(1, 250 << i % 3, i == 299 ? "last" : "small");
  }
  CHECK_EQ(rig.look().slow_tags(), Texts{"large", "last", "rare", "small"});
}

TEST(large_inputs_do_not_hide_a_stall_on_a_small_one) {
  Rig rig(kSixteenSlow);
  for (int i = 0; i < 200; ++i) {
    rig.record_sized(512, 100'000 + i, "large");
    if (i == 50) rig.record_sized(8, 199, "nearly");
    rig.record_sized(8, 100, "small");
    if (i == 60) rig.record_sized(8, 200, "stall");
  }
  const Seen seen = rig.look();
  CHECK_EQ(seen.slow_tags(), Texts{"large", "stall"});
  CHECK_EQ(seen.kept_as("large").size(), 4 + 4);  // The slowest, and a usual run for each.
}

TEST(the_slowest_count_for_half_every_two_hours) {
  for (const int64_t wall_step : {int64_t{0}, 1000 * kHour, -1000 * kHour}) {
    Rig rig({64, 8, 1, 1});
    rig.record_sized(1, 8000, "old");
    wall_offset_ns += wall_step;
    ticks += 2 * kHour;
    rig.record_sized(1, 3990, "under half");
    ticks += 2 * kHour;
    rig.record_sized(1, 1990, "under a quarter");
    CHECK_EQ(rig.look().slow_tags(), Texts{"old"});
    rig.record_sized(1, 2010, "over a quarter");
    CHECK_EQ(rig.look().slow_tags(), Texts{"over a quarter"});
  }
}

TEST(the_slowest_go_on_fading_after_the_counter_is_reset) {
  ticks = 1000 * kHour;
  Rig rig({64, 8, 1, 1});
  rig.record_sized(1, 8000, "old");
  ticks = 0;
  rig.record_sized(1, 7990, "under");
  CHECK_EQ(rig.look().slow_tags(), Texts{"old"});
  ticks += 2 * kHour;
  rig.record_sized(1, 4010, "over half");
  CHECK_EQ(rig.look().slow_tags(), Texts{"over half"});
}

TEST(the_latest_failures_are_kept_and_push_out_no_outlier) {
  Rig rig(kSixteenSlow);
  fill_slowest(rig);
  steady(rig, 5);
  rig.record_sized(1, 300, "stall");
  for (int i = 10; i < 40; ++i) rig.record_sized(1, i % 2 ? 1 : 300, std::to_string(i), "bad");
  steady(rig, 100);
  const Seen seen = rig.look();
  CHECK_EQ(seen.slow_tags(), Texts{"36", "37", "38", "39", "large", "stall"});
  CHECK_EQ(seen.kept_as("39").at(0).error, "bad");
  CHECK_EQ(seen.column("run.usual_ns"), Numbers(64, 100));
}

TEST(a_slow_failure_outlasts_quick_ones) {
  Rig rig(kSixteenSlow);
  fill_slowest(rig);
  rig.record_sized(1, 30 * kSecond, "timeout", "too late");
  for (int i = 0; i < 100; ++i) rig.record_sized(1, 1, "quick", "bad");
  CHECK_EQ(rig.look().slow_tags(), Texts{"large", "quick", "timeout"});
}

TEST(every_small_number_of_slow_runs_is_shared_out_and_never_exceeded) {
  const Numbers shares[] = {{0, 0, 0}, {1, 0, 0}, {1, 0, 1}, {1, 1, 1}, {1, 1, 2},
                            {2, 1, 2}, {2, 1, 3}, {2, 2, 3}, {2, 2, 4}, {3, 2, 4}};
  for (uint64_t count = 0; count < std::size(shares); ++count) {
    Rig rig({64, 8, 1, count});
    fill_slowest(rig);
    for (int i = 0; i < 20; ++i) {
      steady(rig, 5);
      rig.record_sized(1, 300, "outlier");
      rig.record_sized(1, 1, "failure", "bad");
    }
    const Seen seen = rig.look();
    Numbers found;
    for (const char* tag : {"large", "failure", "outlier"}) {
      found.push_back(0);
      for (const SeenRun& run : seen.kept_as(tag)) found.back() += !(run.flags & kUsual);
    }
    CHECK_EQ(found, shares[count]);
    CHECK(seen.kept.size() <= 2 * count);
  }
}

TEST(long_runs_share_events_and_are_truncated_when_those_are_used_up) {
  Rig rig(kSixteenSlow);
  const OperatorId body = rig.define("body", 1);
  fill_slowest(rig);
  const auto check = [&](const std::string& tag, int64_t turns, int64_t kept_turns) {
    Numbers durations;
    for (int64_t turn = 1; turn <= kept_turns; ++turn) durations.push_back(turn);
    durations.push_back(turns * (turns + 1) / 2);
    const SeenRun run = rig.look().kept_as(tag).at(0);
    CHECK_EQ(run.durations_ns, durations);
    CHECK_EQ(run.flags, kept_turns < turns ? int{kTruncated} : 0);
  };
  // There are 64 to share, and each slot has 8.
  record_turns(rig, body, 19, "a", true);
  record_turns(rig, body, 29, "b", true);
  record_turns(rig, body, 39, "c", true);
  record_turns(rig, body, 49, "d", true);
  check("a", 19, 19);
  check("b", 29, 29);
  check("c", 39, 13);
  check("d", 49, 7);
  record_turns(rig, body, 7, "e", true);   // Frees a's.
  record_turns(rig, body, 49, "f", true);  // Frees b's, which follow them.
  check("c", 39, 13);
  check("d", 49, 7);
  check("e", 7, 7);
  check("f", 49, 49);
}

TEST(a_slow_run_is_kept_with_the_nearest_usual_run_of_its_shapes) {
  Rig rig(kSixteenSlow);
  fill_slowest(rig);
  steady(rig, 5, 100, 64);
  rig.record_sized(64, 101, "usual");
  rig.record_sized(64, 150, "slowish");
  for (int i = 0; i < 2; ++i) rig.record_sized(65, 100, "other shape");
  rig.record_sized(64, 900, "stall");
  steady(rig, 200);
  const Seen seen = rig.look();
  CHECK_EQ(seen.kept.size(), seen.kept_as("large").size() + 2);
  const SeenRun usual = seen.kept_as("usual").at(0);
  CHECK_EQ(usual.flags, kUsual);
  CHECK_EQ(usual.durations_ns, Numbers{101});
  CHECK_EQ(usual.shapes, Numbers{0, 1, 64});
}

TEST(no_cold_failed_or_cleared_run_passes_for_usual) {
  Rig rig({64, 8, 1, 3});
  steady(rig, 5, 100, 64);
  steady(rig, 5, 100, 65);
  rig.clear();
  rig.record_sized(66, 100, "new shape");
  rig.record_sized(66, 100, "failed", "bad");
  rig.record_sized(65, 900, "after clear");
  CHECK_EQ(rig.look().column("kept.run.id"), Numbers{13, 12, 13});
  rig.record_sized(66, 950, "stall");
  CHECK_EQ(rig.look().column("kept.run.id"), Numbers{14, 12, 14});
}

TEST(the_first_run_and_new_shapes_are_flagged_once) {
  Rig rig;
  for (const intptr_t elements : {1, 1, 2, 1, 2}) rig.record_sized(elements, 5);
  CHECK_EQ(rig.look().column("run.flags"), Numbers{kFirstRun, 0, kNewShape, 0, 0});
  rig.clear();
  rig.record_sized(1, 5);
  rig.record_sized(3, 5, "", "failed before it warmed anything up");
  rig.record_sized(3, 5);
  CHECK_EQ(rig.look().column("run.flags"), Numbers{0, 0, kNewShape});
}

TEST(shapes_differ_by_axis_and_by_input_but_not_by_the_order_of_inputs) {
  Rig rig;
  const intptr_t wide[] = {2, 3}, tall[] = {3, 2};
  const auto record = [&](uint64_t first, const intptr_t* one, const intptr_t* other) {
    Run* const run = rig.start();
    run->add_input(first, one, 2);
    run->add_input(1 - first, other, 2);
    rig.finish(run);
  };
  record(0, wide, tall);
  record(1, tall, wide);
  record(0, tall, wide);
  record(0, wide, wide);
  CHECK_EQ(rig.look().column("run.flags"), Numbers{kFirstRun, 0, kNewShape, kNewShape});
}

TEST(clear_forgets_slow_runs_and_their_bar) {
  Rig rig(kSixteenSlow);
  fill_slowest(rig);
  steady(rig, 5);
  rig.record_sized(1, 900, "stall");
  rig.record_sized(1, 1, "failure", "bad");
  rig.clear();
  CHECK_EQ(rig.look().kept.size(), 0);
  rig.record_sized(1, 50, "next");
  CHECK_EQ(rig.look().slow_tags(), Texts{"next"});
}

TEST(keeping_runs_and_minutes_allocates_nothing) {
  Rig rig(kSixteenSlow);
  std::vector<Step> steps(20, {0, 1});
  rig.record(steps);
  const AllocationHook hook = no_memory();
  for (int i = 1; i <= 100; ++i) {
    steps[0].takes = i % 5 ? 1 : i * kSecond;
    rig.record(steps);
  }
  CHECK_EQ(hook.count(), 0);
}

void record_on_cpu(Rig& rig, intptr_t elements, Ticks takes, int64_t on_cpu_ns) {
  Run* const run = rig.start("", elements);
  ticks += takes;
  cpu_ns += on_cpu_ns;
  rig.finish(run);
}

TEST(cpu_time_is_measured_only_where_runs_of_that_size_are_long) {
  Rig rig;
  for (int i = 0; i < 4; ++i) {
    record_on_cpu(rig, 1, 1'999'999, 7);
    record_on_cpu(rig, 100, 2'000'000, 9);
  }
  record_on_cpu(rig, 1, 5'000'000, 7);
  record_on_cpu(rig, 100, 3'000'000, 3'000'010);  // Its readings lie outside the run's.
  CHECK_EQ(rig.look().column("run.cpu_ns"), Numbers{7, 9, 7, 9, 7, 9, -1, 9, -1, 3'000'000});
}

TEST(cpu_time_is_measured_in_shorter_runs_for_a_thousand_runs_after_an_outlier) {
  for (const auto& [usual, between, expected] :
       {std::tuple{500'000, 999, 7}, {500'000, 1000, -1}, {400'000, 0, -1}}) {
    Rig rig;
    const auto ordinary = [&rig, takes = usual](int runs) {
      while (runs--) record_on_cpu(rig, 1, takes, 5);
    };
    ordinary(10);
    record_on_cpu(rig, 1, 2 * usual, 7);
    CHECK_EQ(rig.look().column("run.cpu_ns").back(), -1);
    ordinary(between);
    record_on_cpu(rig, 1, 2 * usual, 7);
    CHECK_EQ(rig.look().column("run.cpu_ns").back(), expected);
  }
}

TEST(a_stall_that_recurs_is_kept_with_a_usual_run_that_has_its_cpu_time) {
  Rig rig({1024, 8, 1, 8});
  for (const int ordinary : {500, 7}) {
    for (int i = 0; i < ordinary; ++i) record_on_cpu(rig, 1, 1'000'000, 5);
    record_on_cpu(rig, 1, kSecond, 7);
  }
  const Seen seen = rig.look();
  bool has_it = false;
  for (size_t i = 0; i < seen.kept.size(); ++i) {
    has_it |= seen.kept[i].id > 501 && seen.kept[i].flags & kUsual &&
              seen.column("kept.run.cpu_ns")[i] == 5;
  }
  CHECK(has_it);
}

TEST(cpu_time_is_measured_in_one_ordinary_run_of_seven_unless_they_are_very_long) {
  Rig rig;
  for (int run = 0; run < 10; ++run) record_on_cpu(rig, 1, 2'000'000, 7);
  record_on_cpu(rig, 1, 2'999'999, 7);
  CHECK_EQ(rig.look().column("run.cpu_ns"), Numbers{7, 7, 7, -1, -1, -1, -1, 7, -1, -1, -1});
  rig.clear();
  for (int run = 0; run < 5; ++run) record_on_cpu(rig, 100, 20'000'000, 9);
  CHECK_EQ(rig.look().column("run.cpu_ns"), Numbers(5, 9));
}

TEST(cpu_time_is_not_given_for_work_on_other_threads) {
  Rig rig;
  Run *keyed = rig.start(), *handed_over = rig.start();
  rig.set_key(keyed, 7);
  rig.finish(keyed);
  std::thread([&] { rig.finish(handed_over); }).join();
  CHECK_EQ(rig.look().column("run.cpu_ns"), Numbers{-1, -1});
}

}  // namespace
}  // namespace opscope::test
