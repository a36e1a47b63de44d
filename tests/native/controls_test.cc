#include "fixture.h"

namespace opscope::test {
namespace {

TEST(a_paused_recorder_begins_no_run_but_ends_one_in_flight) {
  Rig rig;
  Run* run = rig.start();
  rig.pause();
  rig.execute(run, {{0, 1}});
  rig.finish(run);
  CHECK(!rig.begin());
  const auto entry = rig.enter(nullptr);
  CHECK(rig.threads().has_run());
  rig.leave(entry);
  rig.record({{0, 20}});
  rig.resume();
  rig.record({{0, 300}});
  const Seen seen = rig.look();
  CHECK_EQ(seen.column("run.id"), Numbers{1, 2});
  CHECK_EQ(seen.operators[0].totals(), Numbers{2, 301, 1, 300});
}

TEST(a_switch_rests_only_while_paused_with_no_run_in_flight) {
  Rig rig;
  Cell early{}, late{};
  early.set(1);
  late.set(2);
  rig.add_switch(&early, 10);
  Run* run = rig.start();
  rig.pause();
  CHECK_EQ(early.get(), 1);
  rig.finish(run);
  rig.add_switch(&late, 20);
  CHECK_EQ(early.get(), 10);
  CHECK_EQ(late.get(), 20);
  rig.remove_switch(&early);
  rig.resume();
  CHECK_EQ(early.get(), 10);
  CHECK_EQ(late.get(), 2);
}

TEST(sampling_times_some_runs_and_counts_all) {
  Rig rig({1024, 8, 3});
  for (Ticks i = 1; i <= 7; ++i) rig.record({{0, i}});
  const Seen seen = rig.look();
  CHECK_EQ(seen.column("run.flags"), Numbers{kSampled | kFirstRun, 0, 0, kSampled, 0, 0, kSampled});
  CHECK_EQ(seen.column("run.event_count"), Numbers{1, 0, 0, 1, 0, 0, 1});
  CHECK_EQ(seen.latency.totals(), Numbers{7, 28, 1, 7});
  CHECK_EQ(seen.operators[0].totals(), Numbers{3, 12, 1, 7});
  CHECK_EQ(seen.counter("timed_runs"), 3);
  CHECK_EQ(seen.counter("timed_ns"), 12);
}

TEST(clear_forgets_totals_histograms_and_runs) {
  Rig rig({2});
  for (int i = 0; i < 3; ++i) rig.record({{0, 40}, {2, 33}});
  Run* failed = rig.start();
  failed->set_error("no");
  rig.finish(failed);
  rig.clear();
  Seen seen = rig.look();
  CHECK_EQ(seen.runs.size(), 0);
  CHECK_EQ(seen.column("totals.count"), Numbers{0, 0, 0, 0});
  CHECK_EQ(seen.column("histogram.size"), Numbers{0, 0, 0, 0});
  for (const char* name : {"overwritten_runs", "failed_runs", "timed_runs", "timed_ns"}) {
    CHECK_EQ(seen.counter(name), 0);
  }

  rig.record({{2, 35}});  // In the octave of a duration that was cleared.
  seen = rig.look();
  CHECK_EQ(seen.column("run.id"), Numbers{5});
  CHECK_EQ(seen.latency.totals(), Numbers{1, 35, 35, 35});
  CHECK(seen.operators[2].buckets == std::map<int64_t, int64_t>{{35, 1}});
}

TEST(clear_keeps_the_operators_and_the_cold_first_run) {
  Rig rig;
  rig.record({{0, 900}});
  rig.clear();
  rig.record({{0, 5}});
  const Seen seen = rig.look();
  CHECK_EQ(seen.fields(0, "description"), Texts{"a", "Add", "cpu"});
  CHECK_EQ(seen.counter("first_run_ns"), 900);
}

TEST(a_run_in_flight_across_a_clear_counts_whole) {
  Rig rig;
  rig.record({{0, 100}});
  Run* run = rig.start();
  rig.execute(run, {{0, 1}});
  rig.clear();
  rig.execute(run, {{0, 2}});
  rig.finish(run);
  const Seen seen = rig.look();
  CHECK_EQ(seen.latency.totals(), Numbers{1, 3, 3, 3});
  CHECK_EQ(seen.operators[0].totals(), Numbers{2, 3, 1, 2});
  CHECK_EQ(seen.column("event.duration_ns"), Numbers{1, 2});
}

TEST(the_first_run_after_a_clear_is_sampled) {
  Rig rig({1024, 8, 100});
  rig.record({{0, 1}});
  rig.clear();
  rig.record({{0, 1}});
  CHECK_EQ(rig.look().column("run.flags"), Numbers{kSampled});
}

}  // namespace
}  // namespace opscope::test
