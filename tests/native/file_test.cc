#include "fixture.h"

namespace opscope::test {
namespace {

// The one slot of the folder that is not `known`.
std::string other_slot(const Folder& folder, const std::string& known) {
  const Texts slots = folder.slots();
  CHECK_EQ(slots.size(), 2);
  return slots[slots[0] == known];
}

TEST(a_child_leaves_its_parents_file_alone_and_claims_its_own) {
  Rig rig({64, 8, 1, 4});
  const Folder folder;
  folder.admit(rig);
  const std::string path = folder.only_slot();
  const File parents(path);
  rig.first_seen(1, {{"x", "int8", true, {}, 0, 0}});
  for (int i = 0; i < 5; ++i) rig.record_sized(1, 9000, "parent");
  rig.clear();
  rig.record_sized(1, 9000, "parent");
  const std::string before = parents.bytes();
  in_child([&] {
    rig.define("child's");
    CHECK_EQ(rig.look().latency.count, 0);
    CHECK_EQ(folder.slots().size(), 1);
    rig.record_sized(1, 5, "first");
    rig.record_sized(1, 6, "second");
  });
  CHECK(parents.bytes() == before);

  const Seen seen = File(other_slot(folder, path)).look_after_death();
  CHECK_EQ(seen.column("run.id"), Numbers{1, 2});
  CHECK_EQ(seen.column("run.flags"), Numbers{kFirstRun, 0});
  CHECK_EQ(seen.column("run.usual_ns"), Numbers{-1, -1});
  CHECK(seen.column("run.session")[0] != parents.look().column("run.session")[0]);
  CHECK(seen.counter("process") != parents.look().counter("process"));
  for (const char* name : {"totals.total_ns", "lifetime.total_ns", "minute.total_ns"}) {
    CHECK_EQ(seen.column(name), Numbers{11, 11, 0, 0, 0});
  }
  CHECK_EQ(seen.slow_tags(), Texts{"second"});
  CHECK_EQ(seen.fields(1, "inputs"), Texts{"x", "int8", "", "0", "0 0 0 -1 "});
  CHECK_EQ(seen.fields(3, "description"), Texts{"child's", "Add", "cpu"});
  rig.record({{0, 1}});
  CHECK_EQ(parents.look().column("totals.total_ns"), Numbers{9001, 9001, 0, 0});
}

TEST(a_parents_run_in_flight_writes_nothing_into_its_childs_file) {
  Rig rig;
  const Folder folder;
  folder.admit(rig);
  const std::string path = folder.only_slot();
  Run *started = rig.start(), *begun = rig.begin();
  in_child([&] {
    Run* const own = rig.start();
    rig.execute(own, {{0, 5}});
    const File childs(other_slot(folder, path));
    const std::string before = childs.bytes();
    begun->start();
    for (Run* run : {started, begun}) {
      run->reach(1);
      rig.execute(run, {{1, 9}});
      rig.finish(run);
    }
    CHECK(childs.bytes() == before);
    rig.finish(own);
  });
  CHECK_EQ(File(other_slot(folder, path)).look_after_death().column("event.duration_ns"),
           Numbers{5});
  rig.finish(started);
  rig.finish(begun);
}

TEST(an_abandoned_run_has_its_events_and_the_operator_it_reached) {
  Rig rig({64, 8}, 1);
  const Folder folder;
  folder.admit(rig);
  const File file(folder.only_slot());
  rig.record(std::vector<Step>(6, {2, 1}), "a longer tag, and more events, in the same flight");
  ticks += kHour;
  const int64_t started_at = wall_offset_ns + ticks;
  Run* const run = rig.start("last", 9);
  CHECK_EQ(file.look_after_death().column("kept.run.reached"), Numbers{-1});
  rig.execute(run, {{0, 10}});
  run->add_duration(2, ticks, 20);
  run->reach(1);
  rig.record({{0, 5}});

  const Seen live = file.look();
  CHECK_EQ(live.column("kept.run.flags"), Numbers{kInFlight});
  CHECK_EQ(live.column("kept.run.reached"), Numbers{1});
  CHECK_EQ(live.column("kept.run.started_at_ns"), Numbers{started_at});
  CHECK_EQ(live.kept_as("last").at(0).shapes, Numbers{0, 1, 9});
  const Seen seen = file.look_after_death();
  CHECK_EQ(seen.latency.count, 2);
  CHECK_EQ(seen.column("kept.run.reached"), Numbers{1});
  CHECK_EQ(seen.column("kept.run.started_at_ns"), Numbers{started_at});
  CHECK_EQ(seen.column("kept.run.concurrency"), Numbers{2});
  const SeenRun abandoned = seen.kept_as("last").at(0);
  CHECK_EQ(abandoned.flags, kAbandoned);
  CHECK_EQ(abandoned.thread, native_thread_id());
  CHECK_EQ(abandoned.shapes, Numbers{0, 1, 9});
  CHECK_EQ(abandoned.operators, Numbers{0, 2});
  CHECK_EQ(abandoned.starts_ns, Numbers{0, int64_t(10 | kStartUnknown)});
  CHECK_EQ(abandoned.durations_ns, Numbers{10, 20});
  CHECK_EQ(abandoned.duration_ns, 30);

  rig.finish(run);
  CHECK_EQ(file.look_after_death().kept.size(), 0);
}

TEST(a_run_that_outgrows_its_flight_is_truncated_only_if_abandoned) {
  Rig rig;
  const Folder folder;
  folder.admit(rig);
  const File file(folder.only_slot());
  Run *run = rig.start("long", 1), *neighbour = rig.start("neighbour", 1);
  Numbers durations;
  for (Ticks takes = 1; takes <= 600; ++takes) {
    rig.execute(neighbour, {{0, takes}});
    durations.push_back(takes);
  }
  neighbour->reach(2);
  Seen seen = file.look_after_death();
  CHECK_EQ(seen.column("kept.run.flags"), Numbers{kAbandoned | kTruncated, kAbandoned});
  CHECK_EQ(seen.column("kept.run.reached"), Numbers{2, -1});
  CHECK_EQ(seen.column("kept.event.duration_ns"), Numbers(&durations[0], &durations[256]));
  rig.finish(neighbour);
  rig.finish(run);
  seen = file.look_after_death();
  CHECK_EQ(seen.column("run.flags"), Numbers{kFirstRun, 0});
  CHECK_EQ(seen.column("event.duration_ns"), durations);
}

TEST(runs_beyond_the_flights_are_recorded_but_not_seen_in_flight) {
  Rig rig;
  const Folder folder;
  folder.admit(rig);
  const File file(folder.only_slot());
  for (int round = 1; round <= 2; ++round) {
    std::vector<Run*> runs;
    for (Ticks i = 1; i <= 40; ++i) {
      runs.push_back(rig.start(std::to_string(i), 1));
      rig.execute(runs.back(), {{0, i}});
    }
    const Seen seen = file.look_after_death();
    CHECK_EQ(seen.column("kept.run.concurrency"), Numbers(32, 40));
    for (int64_t i = 1; i <= 32; ++i) {
      CHECK_EQ(seen.kept_as(std::to_string(i)).at(0).durations_ns, Numbers{i});
    }
    for (Run* run : runs) rig.finish(run);
    CHECK_EQ(file.look().operators[0].totals(), Numbers{40 * round, 820 * round, 1, 40});
    CHECK_EQ(file.look_after_death().kept.size(), 0);
  }
}

}  // namespace
}  // namespace opscope::test
