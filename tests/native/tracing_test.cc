#include "fixture.h"

namespace opscope::test {
namespace {

const Texts kLabels{"a", "b", "c", "d", "e", "f", "g"};
constexpr Ticks kUs = 1000;

RunSummary summary_of(Rig& rig, const std::vector<Step>& steps, intptr_t elements = 1000,
                      Ticks outside = 0) {
  Run* const run = rig.start("", elements);
  rig.execute(run, steps);
  ticks += outside;
  RunSummary summary;
  rig.end(run, ticks, &summary);
  return summary;
}

TEST(a_trace_id_is_in_the_ring_the_slow_runs_and_the_flight) {
  Rig rig({64, 8, 1, 4});
  const Folder folder;
  folder.admit(rig);
  const File file(folder.only_slot());
  const intptr_t shape[] = {7, 9};
  // The second has more shapes than a flight has room for, and the longest details of all.
  for (const int inputs : {1, 1000}) {
    const std::string tag(kTagBytes, inputs == 1 ? 's' : 'l');
    Run* const run = rig.begin();
    run->set_tag(tag);
    run->set_trace_id(~uint64_t{0}, inputs);
    for (int input = 0; input < inputs; ++input) run->add_input(input, shape, 2);
    run->start();
    const Numbers id{-1, inputs};
    CHECK_EQ(file.look().kept_as(tag).at(0).trace_id, id);
    CHECK_EQ(file.look_after_death().kept_as(tag).at(0).trace_id, id);
    run->set_error(std::string(kErrorBytes, 'e'));
    rig.finish(run);
    CHECK_EQ(file.look().runs.back().trace_id, id);
    CHECK_EQ(file.look().kept_as(tag).at(0).trace_id, id);
  }
  Run* const untraced = rig.start("next", 3);
  CHECK(file.look().kept_as("next").at(0).trace_id.empty());
  rig.finish(untraced);
  CHECK(file.look().runs.back().trace_id.empty());
  CHECK_EQ(file.look().runs.back().shapes, Numbers{0, 1, 3});
}

TEST(trace_ids_stay_with_their_runs_as_the_ring_wraps) {
  Rig rig({16});
  for (int64_t id = 1; id <= 3000; ++id) {
    Run* const run = rig.start(std::string(id % 65, 't'), id);
    if (id % 3) run->set_trace_id(id, -id);
    rig.finish(run);
  }
  const Seen seen = rig.look();
  CHECK_EQ(seen.runs.size(), 16);
  for (const SeenRun& run : seen.runs) {
    CHECK_EQ(run.trace_id, run.id % 3 ? Numbers{run.id, -run.id} : Numbers{});
    CHECK_EQ(run.shapes, Numbers{0, 1, run.id});
  }
}

TEST(a_summary_ranks_five_operators_by_own_time) {
  Rig rig;
  const OperatorId d = rig.define("d", 2), e = rig.define("e"), f = rig.define("f");
  const OperatorId g = rig.define("g");
  Run* const run = rig.start("mine", 12);
  const int64_t started_at_ns = wall_offset_ns + ticks;
  rig.execute(run, {{0, 2 * kUs}, {1, 1250 * kUs}, {e, kUs}, {f, 40 * kUs}, {g, 3 * kUs}});
  const Ticks loop_start = ticks;
  rig.execute(run, {{d, 30 * kUs}, {d, 30 * kUs}});
  run->add(2, loop_start, ticks += 7 * kUs);
  RunSummary summary;
  rig.end(run, ticks, &summary);

  CHECK_EQ(summary.costliest.text(kLabels, ""),
           "b 1.250 ms, d 0.060 ms, f 0.040 ms, c 0.007 ms, g 0.003 ms");
  CHECK_EQ(summary.shapes_text({{0, "x"}}), "x [12]");
  CHECK_EQ(summary.started_at_ns, started_at_ns);
  CHECK_EQ(summary.duration_ns, 1363 * kUs);
  CHECK(!summary.is_slow && !summary.slower.size);
  summary.session = 0xabc;
  CHECK_EQ(summary.name(), "0000000000000abc/1");
}

TEST(a_slow_runs_summary_has_the_operators_that_grew) {
  Rig rig;
  const auto settle = [&](intptr_t elements) {
    for (int i = 0; i < 3; ++i)
      summary_of(rig, {{0, 500 * kUs}, {1, 300 * kUs}, {2, 200 * kUs}}, elements);
  };
  const std::vector<Step> slow{{0, 510 * kUs}, {1, 3300 * kUs}, {2, 100 * kUs}};
  settle(1000);
  CHECK(!summary_of(rig, {{0, 1999 * kUs}}).is_slow);
  // 1001 has no usual run of its own shapes.
  for (const intptr_t elements : {1000, 1001}) {
    const RunSummary summary = summary_of(rig, slow, elements, 400 * kUs);
    CHECK(summary.is_slow);
    CHECK_EQ(summary.slower.text(kLabels, "+"), "b +3.000 ms, (outside operators) +0.400 ms");
  }
  // Runs of another size say nothing about this one.
  for (int i = 0; i < 100; ++i) settle(8);
  const RunSummary alone = summary_of(rig, slow);
  CHECK(alone.is_slow && alone.costliest.size == 3 && !alone.slower.size);
}

TEST(a_short_run_has_a_cpu_time_only_if_it_wants_a_summary) {
  Rig rig;
  for (int i = 0; i < 3; ++i) rig.record({{0, 100}});
  for (const bool wants_summary : {true, false}) {
    Run* const run = rig.begin();
    if (wants_summary) run->want_summary();
    run->start();
    ticks += 100;
    cpu_ns += 60;
    rig.finish(run);
    CHECK_EQ(rig.look().column("run.cpu_ns").back(), wants_summary ? 60 : -1);
  }
}

}  // namespace
}  // namespace opscope::test
