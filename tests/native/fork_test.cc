#include <unistd.h>

#include <atomic>
#include <thread>

#include "fixture.h"

namespace opscope::test {
namespace {

void check_starts_afresh(Rig& rig) {
  Seen seen = rig.look();
  CHECK_EQ(seen.column("totals.count"), Numbers{0, 0, 0, 0});
  CHECK_EQ(seen.runs.size(), 0);
  CHECK(!rig.has_keyed_runs());
  rig.record({{0, 5}});
  seen = rig.look();
  CHECK_EQ(seen.operators[0].totals(), Numbers{1, 5, 5, 5});
  CHECK_EQ(seen.operators[0].in_buckets(), 1);
  CHECK_EQ(seen.counter("first_run_ns"), 5);
  CHECK_EQ(seen.column("run.thread"), Numbers{getpid()});
  CHECK_EQ(seen.column("run.concurrency"), Numbers{1});
  CHECK_EQ(seen.column("run.idle_ns"), Numbers{-1});
}

TEST(a_child_starts_empty_and_shares_nothing) {
  Rig first, second;
  {
    const Rig destroyed;
  }
  first.record({{0, 9}});
  second.record({{1, 9}});
  in_child([&] {
    CHECK_EQ(ForkGuard::forks(), 1);
    check_starts_afresh(first);
    check_starts_afresh(second);
    Rig made_here;
    check_starts_afresh(made_here);
    in_child([&] { check_starts_afresh(made_here); });
  });
  CHECK_EQ(ForkGuard::forks(), 0);
  CHECK_EQ(first.look().operators[0].totals(), Numbers{1, 9, 9, 9});
}

TEST(a_child_keeps_the_fault_that_explains_its_table) {
  Rig rig;
  rig.note_fault("the operator table is full");
  in_child([&] { CHECK_EQ(rig.look().raw.texts["fault"], "the operator table is full"); });
}

TEST(a_run_in_flight_across_a_fork_is_the_parents) {
  Rig rig;
  Run *keyed = rig.start(), *run = rig.start();
  rig.set_key(keyed, 7);
  rig.execute(run, {{0, 9}});
  in_child([&] {
    rig.set_key(run, 8);
    rig.finish(run);
    rig.finish(keyed);
    check_starts_afresh(rig);
  });
  rig.finish(run);
  rig.finish(keyed);
  CHECK_EQ(rig.look().column("run.event_count"), Numbers{1, 0});
}

TEST(a_paused_child_does_not_wait_for_the_parents_run_to_rest_its_switches) {
  Rig rig;
  Cell word{};
  word.set(1);
  rig.add_switch(&word, 10);
  Run* run = rig.start();
  rig.pause();
  in_child([&] {
    CHECK_EQ(word.get(), 10);
    rig.resume();
    CHECK_EQ(word.get(), 1);
  });
  CHECK_EQ(word.get(), 1);
  rig.finish(run);
}

TEST(a_child_can_record_though_other_threads_were_in_runs) {
  constexpr int kThreads = 3;
  Rig rig({256});
  const std::vector<Step> steps(100, {0, 4});
  // A sanitizer's allocator may stay locked in a child, so the threads get their scratch first.
  for (Run* run : {rig.start(), rig.start(), rig.start()}) {
    rig.execute(run, steps);
    rig.finish(run);
  }
  std::atomic<bool> stop{false};
  std::atomic<int> running{0};
  std::atomic<int64_t> written{kThreads};
  std::vector<std::thread> threads;
  for (int i = 0; i < kThreads; ++i) {
    threads.emplace_back([&] {
      for (++running; !stop; ++written) rig.record(steps);
    });
  }
  while (running < kThreads) std::this_thread::yield();
  for (int i = 0; i < 20; ++i) in_child([&] { check_starts_afresh(rig); });
  stop = true;
  for (std::thread& thread : threads) thread.join();
  CHECK_EQ(rig.look().operators[0].count, 100 * written);
}

}  // namespace
}  // namespace opscope::test
