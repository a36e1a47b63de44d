#include <thread>

#include "fixture.h"

namespace opscope::test {
namespace {

Run* start_keyed(Rig& rig, uintptr_t key) {
  Run* run = rig.begin();
  rig.set_key(run, key);
  if (run) run->start();
  return run;
}

TEST(operators_find_their_run_by_its_key) {
  Rig rig;
  CHECK(!rig.has_keyed_runs());
  Run *first = start_keyed(rig, 0), *second = start_keyed(rig, 7);
  CHECK(rig.has_keyed_runs());
  const auto entry = rig.enter(first);
  CHECK(!rig.threads().has_run());
  rig.leave(entry);
  rig.add_by_key(7, 1, ticks + 1, ticks + 21);
  rig.add_by_key(0, 0, ticks + 2, ticks + 12);
  rig.add_by_key(99, 2, ticks, ticks + 5);
  rig.finish(first);
  rig.finish(second);
  CHECK(!rig.has_keyed_runs());
  rig.add_by_key(0, 2, ticks, ticks + 5);
  rig.record({});

  const Seen seen = rig.look();
  CHECK_EQ(seen.column("run.event_count"), Numbers{1, 1, 0});
  CHECK_EQ(seen.column("event.start_ns"), Numbers{2, 1});
  CHECK_EQ(seen.column("event.duration_ns"), Numbers{10, 20});
  CHECK_EQ(seen.operators[2].count, 0);
}

TEST(runs_that_share_a_key_count_their_operators_and_keep_no_events) {
  Rig rig;
  Run* first = start_keyed(rig, 7);
  rig.add_by_key(7, 0, ticks, ticks + 1);
  Run* second = start_keyed(rig, 7);
  rig.add_by_key(7, 0, ticks, ticks + 20);
  rig.finish(first);
  rig.add_by_key(7, 0, ticks - 100, ticks + 200);
  rig.finish(second);
  Run* alone = start_keyed(rig, 7);
  rig.add_by_key(7, 0, ticks, ticks + 4000);
  rig.finish(alone);

  const Seen seen = rig.look();
  CHECK_EQ(seen.column("run.event_count"), Numbers{0, 0, 1});
  CHECK_EQ(seen.column("run.flags"), Numbers{kFirstRun, 0, 0});
  CHECK_EQ(seen.operators[0].totals(), Numbers{4, 4321, 1, 4000});
}

TEST(a_run_that_shares_a_key_takes_operators_before_it_has_started) {
  Rig rig;
  Run* slow_to_start = rig.begin();
  rig.set_key(slow_to_start, 7);
  Run* other = start_keyed(rig, 7);
  rig.add_by_key(7, 0, ticks, ticks + 20);
  ticks += 50;
  slow_to_start->start();
  rig.finish(other);
  rig.finish(slow_to_start);
  CHECK_EQ(rig.look().operators[0].totals(), Numbers{1, 20, 20, 20});
}

TEST(runs_that_share_a_key_are_sampled_together) {
  Rig rig({1024, 8, 3});
  for (int pair = 0; pair < 2; ++pair) {
    for (Run* run : {start_keyed(rig, 7), start_keyed(rig, 7)}) {
      rig.add_by_key(7, 0, ticks, ticks + 5);
      rig.finish(run);
    }
  }
  const Seen seen = rig.look();
  CHECK_EQ(seen.column("run.flags"), Numbers{kSampled | kFirstRun, kSampled, 0, 0});
  CHECK_EQ(seen.operators[0].count, 2);
  CHECK_EQ(seen.counter("timed_runs"), 2);
}

TEST(a_paused_recorder_takes_no_key) {
  Rig rig;
  rig.pause();
  rig.finish(start_keyed(rig, 7));
  CHECK(!rig.has_keyed_runs());
}

TEST(threads_that_share_keys_lose_no_operator) {
  Rig rig({16});
  std::vector<std::thread> threads;
  for (uintptr_t number = 0; number < 8; ++number) {
    threads.emplace_back([&rig, key = number % 2] {
      for (int i = 0; i < 500; ++i) {
        Run* run = rig.begin();
        rig.set_key(run, key);
        std::this_thread::yield();
        run->start();
        for (int op = 0; op < 10; ++op, ticks += 3) rig.add_by_key(key, 0, ticks, ticks + 3);
        rig.finish(run);
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK_EQ(rig.look().operators[0].totals(), Numbers{40'000, 120'000, 3, 3});
}

}  // namespace
}  // namespace opscope::test
