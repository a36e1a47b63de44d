#include <atomic>
#include <thread>

#include "fixture.h"

namespace opscope::test {
namespace {

void on_another_thread(const std::function<void()>& body) { std::thread(body).join(); }

TEST(the_first_thread_to_enter_leads_and_another_finds_its_own_run) {
  Rig rig;
  Run *first = rig.start(), *second = rig.start();
  const auto entry = rig.enter(first);
  on_another_thread([&] {
    CHECK(!rig.threads().has_run());
    const auto others = rig.enter(second);
    CHECK(!rig.threads().of_lead());
    CHECK(rig.threads().timed() == second);
    rig.leave(others);
    CHECK(!rig.threads().has_run());
  });
  CHECK(rig.threads().of_lead() == first);
  rig.leave(entry);
  CHECK(!rig.threads().has_run());
  on_another_thread([&] {
    const auto others = rig.enter(second);
    CHECK(rig.threads().of_lead() == second);
    rig.leave(others);
  });
  for (Run* run : {first, second}) rig.finish(run);
}

TEST(a_nested_run_gives_the_thread_back_to_the_outer_one) {
  Rig rig, other;
  Run *outer = rig.start(), *inner = rig.start(), *foreign = other.start();
  const auto nest = [&] {
    const auto first = rig.enter(outer), second = other.enter(foreign), third = rig.enter(inner);
    CHECK(rig.threads().timed() == inner);
    rig.leave(third);
    CHECK(other.threads().timed() == foreign);
    other.leave(second);
    CHECK(rig.threads().timed() == outer);
    CHECK(!other.threads().has_run());
    rig.leave(first);
    CHECK(!rig.threads().has_run());
  };
  nest();
  const auto first = rig.enter(nullptr), second = other.enter(nullptr);
  on_another_thread(nest);  // Which leads in neither.
  other.leave(second);
  rig.leave(first);
  for (Run* run : {outer, inner}) rig.finish(run);
  other.finish(foreign);
}

TEST(leaving_out_of_order_does_not_disturb_the_next_lead) {
  Rig rig;
  Run *first = rig.start(), *second = rig.start(), *third = rig.start();
  const auto early = rig.enter(first), late = rig.enter(second);
  rig.leave(early);
  std::atomic<int> stage{0};
  std::thread next([&] {
    const auto entry = rig.enter(third);
    for (stage = 1; stage != 2;) std::this_thread::yield();
    CHECK(rig.threads().of_lead() == third);
    rig.leave(entry);
  });
  while (stage != 1) std::this_thread::yield();
  rig.leave(late);
  stage = 2;
  next.join();
  for (Run* run : {first, second, third}) rig.finish(run);
}

TEST(leaving_out_of_order_does_not_give_a_later_run_an_ended_ones_scratch) {
  Rig rig;
  Run *first = rig.start(), *second = rig.start(), *third = rig.start();
  const auto early = rig.enter(first), late = rig.enter(second);
  rig.leave(early);
  const auto last = rig.enter(third);
  rig.leave(late);
  CHECK(rig.threads().timed() == third);
  rig.leave(last);
  CHECK(!rig.threads().has_run());
  for (Run* run : {first, second, third}) rig.finish(run);
}

TEST(threads_that_vie_for_the_lead_never_find_one_anothers_runs) {
  Rig rig;
  std::vector<std::thread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&] {
      Run* const run = rig.start();
      for (int turn = 0; turn < 20'000; ++turn) {
        const auto entry = rig.enter(run);
        if (turn % 100 == 0) std::this_thread::yield();
        CHECK(rig.threads().timed() == run);
        rig.leave(entry);
        CHECK(!rig.threads().has_run());
      }
      rig.finish(run);
    });
  }
  for (std::thread& thread : threads) thread.join();
}

TEST(a_child_takes_the_lead_from_a_thread_that_it_does_not_have) {
  Rig rig;
  Run* const parents = rig.start();
  on_another_thread([&] { rig.enter(parents); });
  in_child([&] {
    Run* const run = rig.start();
    rig.enter(run);
    CHECK(rig.threads().of_lead() == run);
  });
  rig.finish(parents);
}

}  // namespace
}  // namespace opscope::test
