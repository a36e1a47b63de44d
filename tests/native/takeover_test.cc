#include <unistd.h>

#include <optional>

#include "fixture.h"

namespace opscope::test {
namespace {

// Two sessions, one after the other in one slot. `rig` is the second.
struct SecondSession {
  SecondSession() {
    folder.admit(rig.emplace(Sizes{64, 8, 1, 8}));
    rig->record({{0, 1}}, "cleared");
    rig->clear();
    for (int i = 0; i < 300; ++i) rig->record({{0, 10}, {1, 2}}, "first");
    rig->record_sized(1, 900, "first's slow", "bad");
    folder.admit(rig.emplace(Sizes{64, 8, 1, 8}));
  }

  Seen whole() const { return File(folder.only_slot()).look(); }

  const Folder folder;
  std::optional<Rig> rig;
};

TEST(a_session_sees_only_itself_and_readers_see_all) {
  SecondSession second;
  const Seen empty = second.rig->look();
  CHECK_EQ(empty.latency.totals(), Numbers{0, 0, 0, 0});
  CHECK_EQ(empty.counter("first_run_ns"), -1);
  second.rig->record({{0, 10}, {2, 20}}, "second");

  const Seen own = second.rig->look();
  CHECK_EQ(own.latency.totals(), Numbers{1, 30, 30, 30});
  CHECK_EQ(own.operators[0].totals(), Numbers{1, 10, 10, 10});
  CHECK_EQ(own.operators[0].in_buckets(), 1);
  CHECK_EQ(own.column("lifetime.count"), Numbers{1, 1, 0, 1});
  CHECK_EQ(own.column("run.id"), Numbers{1});
  CHECK_EQ(own.column("run.flags"), Numbers{kFirstRun});
  CHECK_EQ(own.slow_tags(), Texts{"second"});
  CHECK_EQ(own.column("minute.total_ns"), Numbers{30, 10, 0, 20});
  CHECK_EQ(own.column("minute.min_ns"), Numbers{30});
  CHECK_EQ(own.column("minute.histogram.count"), Numbers{1});
  CHECK_EQ(own.column("cleared.histogram.count"), Numbers{});
  for (const char* name : {"overwritten_runs", "failed_runs", "lifetime_failed_runs"})
    CHECK_EQ(own.counter(name), 0);

  const Seen whole = second.whole();
  CHECK_EQ(whole.latency.totals(), Numbers{302, 4530, 12, 900});
  CHECK_EQ(whole.operators[0].in_buckets(), 302);
  CHECK_EQ(whole.column("lifetime.count")[kRunSeries], 303);
  CHECK_EQ(whole.column("minute.count"), Numbers{302, 302, 300, 1});
  CHECK_EQ(whole.column("minute.max_ns"), Numbers{900});
  CHECK_EQ(whole.counter("overwritten_runs") + whole.runs.size(), 302);
  CHECK_EQ(whole.runs.rbegin()[1].id, 302);
  CHECK(whole.column("run.session").back() != whole.column("run.session").front());
  CHECK(!whole.kept_as("first's slow").empty() && !whole.kept_as("second").empty());
}

TEST(clear_leaves_the_earlier_sessions_alone) {
  SecondSession second;
  const Seen before = second.whole();
  for (int round = 0; round < 2; ++round) {
    for (int i = 0; i < 3; ++i) second.rig->record({{0, 10}, {1, 1}, {2, 5000}}, "second");
    ticks += kMinute;
    second.rig->record_sized(1, 1, "second", "bad");
    second.rig->clear();
    const Seen after = second.whole();
    for (const auto& [name, column] : before.raw.columns) {
      const std::string group = name.substr(0, name.find('.'));
      if (name != "totals.octaves" &&
          (group == "totals" || group == "histogram" || group == "minute")) {
        CHECK_EQ(after.column(name), column);
      }
    }
    CHECK_EQ(after.runs.back().tag, "first's slow");
    CHECK_EQ(after.counter("overwritten_runs") + after.runs.size(), 301);
    CHECK(after.kept_as("second").empty());
    CHECK_EQ(second.rig->look().latency.totals(), Numbers{0, 0, 0, 0});
    CHECK_EQ(second.rig->look().column("cleared.histogram.count"),
             Numbers{round + 1, 3 * round + 3});
  }
  second.rig->record({{0, 7}}, "after");
  CHECK_EQ(second.rig->look().column("run.id"), Numbers{9});
  CHECK_EQ(second.whole().column("event.duration_ns").back(), 7);
  CHECK_EQ(second.whole().runs.rbegin()[1].tag, "first's slow");
}

TEST(operators_that_are_found_in_another_order_keep_their_totals) {
  const Folder folder;
  for (const Texts& names : {Texts{"x", "y"}, Texts{"y", "z", "x"}}) {
    Rig rig;
    folder.admit(rig);
    for (const std::string& name : names) {
      const OperatorId op = rig.define(name);
      rig.first_seen(op, {{names[0], "int8", true, {}, 0, 0}});
      rig.record({{op, Ticks(name[0] - 'w')}});
      CHECK_EQ(rig.look().fields(op, "inputs")[0], names[0]);
    }
    CHECK_EQ(rig.input_number(names[0]), names[0] == "y");
  }
  const Seen seen = File(folder.only_slot()).look();
  CHECK_EQ(seen.column("totals.total_ns"), Numbers{9, 0, 0, 0, 2, 4, 3});
  CHECK_EQ(seen.raw.texts.at("input_names"), "x\xffy\xff");
}

TEST(a_child_passes_over_a_slot_whose_operators_have_other_ids) {
  const Folder folder;
  Rig rig;
  folder.admit(rig);
  in_child([&] { rig.record({{rig.define("x"), 1}}); });
  const OperatorId op = rig.define("y");
  in_child([&] { rig.record({{op, 1}}); });
  in_child([&] { rig.record({{op, 1}}); });
  CHECK_EQ(folder.slots().size(), 3);
}

TEST(the_oldest_abandoned_run_gives_way_when_no_flight_is_free) {
  const Folder folder;
  for (int worker = 1; worker <= 40; ++worker) {
    in_child([&] {
      ticks = 1'000'000 - 1000 * worker;  // Each clock is behind the last.
      Rig rig;
      folder.admit(rig);
      rig.execute(rig.start(std::to_string(worker), 1), std::vector<Step>(41 - worker, {0, 1}));
      _exit(0);
    });
  }
  const Seen seen = File(folder.only_slot()).look_after_death();
  CHECK_EQ(seen.kept.size(), 32);
  for (int worker = 9; worker <= 40; ++worker) {
    CHECK_EQ(seen.kept_as(std::to_string(worker)).at(0).operators.size(), 41 - worker);
  }
}

TEST(a_damaged_slot_is_left_as_it_is) {
  const Folder folder;
  {
    Rig rig;
    folder.admit(rig);
    rig.block().counters[0].operators.set(9);
  }
  const File damaged(folder.only_slot());
  const std::string before = damaged.bytes();
  Rig rig;
  folder.admit(rig);
  rig.record({{0, 1}});
  CHECK_EQ(folder.slots().size(), 2);
  CHECK(damaged.bytes() == before);
}

}  // namespace
}  // namespace opscope::test
