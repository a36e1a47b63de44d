#include <memory>
#include <new>

#include "allocations.h"
#include "fixture.h"

namespace opscope::test {
namespace {

TEST(only_the_first_fault_is_kept) {
  Rig rig;
  const std::string start(254, 'f');
  rig.note_fault((start + "€").c_str());
  rig.note_fault("another");
  CHECK_EQ(std::string(rig.fault()), start);
}

TEST(a_run_no_longer_than_those_before_allocates_nothing) {
  Rig rig({64});
  const std::vector<Step> steps(50, {0, 1});
  const std::string tag(kTagBytes, 't');
  rig.record(steps, tag);
  const AllocationHook hook = no_memory();
  for (int i = 0; i < 100; ++i) rig.record(steps, tag);
  CHECK_EQ(hook.count(), 0);
}

TEST(an_impossible_size_is_refused) {
  for (const uint64_t size : {uint64_t{1} << 32, uint64_t{1} << 62, ~uint64_t{0}}) {
    CHECK(throws<std::bad_alloc>([&] { Recorder({size}, 1, 1); }));
    CHECK(throws<std::bad_alloc>([&] { Recorder({1, 0, 0, 1, true}, size, 1); }));
  }
}

TEST(a_recorder_that_cannot_be_made_throws) {
  for (uint64_t failing = 0;; ++failing) {
    const AllocationHook hook([&](uint64_t number) { return number != failing; });
    const bool threw = throws<std::bad_alloc>([] { Recorder({8}, 8, 1); });
    CHECK_EQ(threw, hook.count() > failing);
    if (!threw) break;
  }
}

TEST(lost_events_mark_their_run_truncated) {
  Rig rig;
  const std::vector<Step> steps(20, {0, 1});
  rig.record({{1, 1}});  // Leaves a scratch of 8 events.
  {
    const AllocationHook hook = no_memory();
    rig.record(steps);
  }
  rig.record(steps);
  const Seen seen = rig.look(1);
  CHECK(rig.fault());
  CHECK_EQ(seen.column("run.flags"), Numbers{kTruncated, 0});
  CHECK_EQ(seen.column("run.event_count"), Numbers{8, 20});
  CHECK_EQ(seen.column("run.duration_ns"), Numbers{20, 20});
}

TEST(lost_details_cost_no_events) {
  Rig rig;
  const std::string text(60, 't');
  Run* run = rig.start();
  {
    const AllocationHook hook = no_memory();
    run->set_tag(text);
    run->set_error(text);
  }
  rig.execute(run, {{0, 5}});
  rig.finish(run);
  const SeenRun seen = rig.look().runs.at(0);
  CHECK(rig.fault());
  CHECK_EQ(seen.durations_ns, Numbers{5});
  CHECK_EQ(seen.flags, kFirstRun);
  CHECK_EQ(seen.error, "failed");
}

TEST(a_run_whose_key_was_lost_gives_no_other_its_events) {
  Rig rig;
  Run *first = rig.start(), *second = rig.start();
  rig.set_key(first, 7);
  {
    const AllocationHook hook = no_memory();
    rig.set_key(second, 7);
  }
  rig.add_by_key(7, 0, ticks, ticks + 5);
  rig.finish(first);
  rig.finish(second);
  CHECK_EQ(rig.look().column("run.event_count"), Numbers{0, 0});
}

// Uses everything that allocates, with `allow` deciding each allocation. Says how many there were.
uint64_t exercise(Rig& rig, const std::function<bool(uint64_t)>& allow) {
  const std::string text(60, 't');
  const OperatorDescription description{text, "Add", "cpu", 3, 0, {text}};
  const std::vector<TensorDescription> inputs{{text, "int8", true, {1, 2}, 0, 0}};
  const intptr_t shape[] = {1, 2};

  const AllocationHook hook(allow);
  const OperatorId op = rig.add_operator(description);
  rig.first_seen(op, inputs);
  for (Run* run : {rig.start(), rig.start()}) {
    if (!run) continue;
    run->set_tag(text);
    run->add_input(0, shape, 2);
    for (int i = 0; i < 100; ++i) run->add(op, ticks, ticks + 1);
    run->set_error(text);
    rig.finish(run);
  }
  Run* const keyed[] = {rig.start(), rig.start()};
  for (Run* run : keyed) rig.set_key(run, 7);
  rig.add_by_key(7, op, ticks, ticks + 1);
  for (Run* run : keyed) rig.finish(run);
  return hook.count();
}

TEST(any_failed_allocation_costs_at_most_a_fault) {
  Rig healthy({8});
  const uint64_t allocations = exercise(healthy, [](uint64_t) { return true; });
  CHECK(!healthy.fault());
  const Numbers all_counted = healthy.look().column("totals.count");
  CHECK_EQ(all_counted, Numbers{4, 0, 0, 0, 201});

  for (const bool recovers : {true, false}) {
    for (uint64_t failing = 0; failing < allocations; ++failing) {
      Rig rig({8});
      exercise(rig,
               [&](uint64_t number) { return recovers ? number != failing : number < failing; });
      CHECK(rig.fault() || rig.look().column("totals.count") == all_counted);
      CHECK(!rig.has_keyed_runs());
      rig.record({{0, 5}});
      const Seen seen = rig.look();
      CHECK_EQ(seen.runs.back().durations_ns, Numbers{5});
      CHECK_EQ(seen.runs.back().flags & ~(kFirstRun | kNewShape), 0);
      CHECK_EQ(seen.column("run.concurrency").back(), 1);
    }
  }
}

}  // namespace
}  // namespace opscope::test
