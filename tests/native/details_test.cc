#include "fixture.h"

namespace opscope::test {
namespace {

TEST(a_run_keeps_its_tag_shapes_and_error) {
  Rig rig;
  const intptr_t shape[] = {1, 3, intptr_t{1} << 40};
  Run* run = rig.start();
  run->set_tag("request-81");
  run->add_input(2, shape, 3);
  run->add_input(0, nullptr, 0);
  rig.execute(run, {{0, 4}});
  run->set_error("it broke");
  rig.finish(run);
  rig.record({});

  const Seen seen = rig.look();
  CHECK_EQ(seen.runs[0].tag, "request-81");
  CHECK_EQ(seen.runs[0].shapes, Numbers{2, 3, 1, 3, intptr_t{1} << 40, 0, 0});
  CHECK_EQ(seen.runs[0].error, "it broke");
  CHECK_EQ(seen.runs[0].durations_ns, Numbers{4});
  CHECK_EQ(seen.runs[0].thread, native_thread_id());
  CHECK_EQ(seen.counter("failed_runs"), 1);
  CHECK(seen.runs[1].tag.empty() && seen.runs[1].shapes.empty() && seen.runs[1].error.empty());
}

TEST(replays_and_launches_are_counted) {
  Rig rig;
  rig.record({});
  rig.set_may_replay(true);
  rig.record({{0, 4}});
  for (const bool is_launch_only : {true, false}) {
    Run* run = rig.start();
    if (is_launch_only) run->note_launch_only();
    rig.finish(run);
  }
  Run* failed = rig.start();
  failed->set_error("it broke before its first operator");
  rig.finish(failed);

  const Seen seen = rig.look();
  CHECK_EQ(seen.counter("timed_runs"), 3);
  CHECK_EQ(seen.counter("replayed_runs"), 2);
  CHECK_EQ(seen.counter("launch_only_runs"), 1);
  rig.clear();
  CHECK_EQ(rig.look().counter("replayed_runs"), 0);
  CHECK_EQ(rig.look().counter("lifetime_replayed_runs"), 2);
}

TEST(a_reused_run_has_no_tag_or_enclosing_operator) {
  Rig rig;
  Run* run = rig.start();
  run->set_tag("old");
  run->enclosing = 1;
  rig.finish(run);
  run = rig.start();
  CHECK_EQ(run->enclosing, kNoOperator);
  rig.finish(run);
  CHECK_EQ(rig.look().runs.at(1).tag, "");
}

TEST(a_tag_is_cut_at_a_character) {
  Rig rig;
  for (const std::string character : {"z", "é", "€", "😀"}) {
    for (size_t before = 59; before <= kTagBytes; ++before) {
      const std::string start(before, 'a'), tag = start + character;
      rig.record({}, tag);
      CHECK_EQ(rig.look().runs.back().tag, tag.size() <= kTagBytes ? tag : start);
    }
  }
}

TEST(an_error_without_a_message_is_still_an_error) {
  Rig rig;
  Run* run = rig.start();
  run->set_error("");
  rig.finish(run);
  CHECK_EQ(rig.look().runs.at(0).error, "failed");
}

TEST(the_longest_details_fit_the_smallest_ring) {
  Rig rig({1});
  const intptr_t shape[] = {7, 9};
  for (int i = 0; i < 3; ++i) {
    Run* run = rig.start();
    run->set_tag(std::string(1000, 't'));
    for (int input = 0; input < 1000; ++input) run->add_input(input, shape, 2);
    run->set_error(std::string(5000, 'e'));
    rig.finish(run);
  }
  const SeenRun run = rig.look().runs.at(0);
  CHECK_EQ(run.tag, std::string(kTagBytes, 't'));
  CHECK_EQ(run.shapes.size(), kShapeWords);
  CHECK_EQ(Numbers(run.shapes.end() - 4, run.shapes.end()), Numbers{255, 2, 7, 9});
  CHECK_EQ(run.error, std::string(kErrorBytes, 'e'));
}

}  // namespace
}  // namespace opscope::test
