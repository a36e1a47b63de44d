#include "fixture.h"

namespace opscope::test {
namespace {

TEST(an_operator_keeps_its_description) {
  Rig rig;
  const OperatorId op = rig.add_operator({"fused", "Conv", "xnnpack", 12, 1, {"conv", "relu"}});
  const Seen seen = rig.look();
  CHECK_EQ(seen.fields(op, "description"), Texts{"fused", "Conv", "xnnpack", "conv", "relu"});
  CHECK_EQ(seen.column("operator.index"), Numbers{-1, -1, -1, 12});
  CHECK_EQ(seen.column("operator.parent"), Numbers{-1, -1, -1, 1});
}

TEST(only_an_equal_description_gets_the_same_id) {
  Rig rig;
  CHECK_EQ(rig.define("b"), 1);
  CHECK_EQ(rig.define("b", 0), 3);
  CHECK_EQ(rig.add_operator({"b", "Add", "cpu", 4, kNoOperator, {}}), 4);
  CHECK_EQ(rig.add_operator({"b", "Add", "cuda", -1, kNoOperator, {}}), 5);
  CHECK_EQ(rig.add_operator({"bA", "dd", "cpu", -1, kNoOperator, {}}), 6);
}

TEST(order_and_inputs_are_those_first_seen) {
  Rig rig;
  rig.first_seen(2, {{"x", "int8", true, {1, 3}, 0.5f, -4}, {"xs", "sequence", false, {}, 0, 0}});
  rig.first_seen(0, {});
  rig.first_seen(2, {{"y", "float32", true, {}, 0, 0}});
  const Seen seen = rig.look();
  CHECK_EQ(seen.column("operator.order"), Numbers{2, 0, 1});
  CHECK_EQ(seen.fields(2, "inputs"), Texts{"x", "int8", "1 3 ", "1056964608", "-4 0 0 -1 ", "xs",
                                           "sequence", "none", "0", "0 0 0 -1 "});
  CHECK_EQ(seen.fields(0, "inputs"), Texts{});
}

TEST(a_name_cannot_hold_the_separator_or_half_a_character) {
  Rig rig;
  const std::string start(4095, 'n');
  const OperatorId odd = rig.define({'x', kFieldSeparator, '\0'}), longer = rig.define(start + "€");
  const Seen seen = rig.look();
  CHECK_EQ(seen.fields(odd, "description"), Texts{{'x', '?', '\0'}, "Add", "cpu"});
  CHECK_EQ(seen.fields(longer, "description"), Texts{start, "Add", "cpu"});
}

TEST(a_small_model_has_room_for_an_operator_of_many_inputs) {
  Rig rig({1024, 3});
  rig.first_seen(0, std::vector<TensorDescription>(1000, {"piece", "float32", true, {1, 8}, 0, 0}));
  CHECK_EQ(rig.look().fields(0, "inputs").size(), 5000);
}

TEST(a_full_table_moves_the_session_to_a_larger_block) {
  Rig rig({1024, 3});
  rig.record({{2, 5}});
  Run* const run = rig.start();
  rig.execute(run, {{2, 6}, {rig.define("d"), 10}});
  rig.finish(run);
  CHECK(!rig.fault());
  const std::vector<Snapshot> parts = own_snapshots(rig);
  CHECK_EQ(parts.size(), 2);
  CHECK_EQ(Seen(parts[0]).column("totals.total_ns"), Numbers{5, 0, 0, 5});
  CHECK_EQ(Seen(parts[1]).column("totals.total_ns"), Numbers{16, 0, 0, 6, 10});
  CHECK_EQ(Seen(parts[1]).column("run.id"), Numbers{2});
  CHECK_EQ(Seen(own_snapshots(rig, 1)[1]).runs.size(), 1);
  CHECK_EQ(Seen(own_snapshots(rig, 2)[1]).runs.size(), 0);
}

TEST(a_table_that_never_stops_growing_costs_a_fault_and_only_the_new_operator) {
  Rig rig({1024, 3});
  OperatorId refused = 0;
  for (int i = 0; refused != kNoOperator; ++i) {
    rig.record({{2, 5}});
    refused = rig.define(std::to_string(i));
  }
  CHECK_EQ(std::string(rig.fault()), "the operator table is full");
  CHECK_EQ(rig.define("c"), 2);
  rig.first_seen(refused, {});
  rig.record({{refused, 10}, {2, 5}});
  CHECK_EQ(rig.look().runs.back().operators, Numbers{2});
}

TEST(a_text_that_does_not_fit_moves_the_session_too) {
  Rig rig;
  const std::string name(4000, 'n');
  const size_t too_many = rig.block().text.size / name.size() + 1;
  CHECK_EQ(rig.add_operator({"d", "", "", -1, kNoOperator, Texts(too_many, name)}), 3);
  CHECK(!rig.fault());
  CHECK_EQ(own_snapshots(rig).size(), 1);  // The first block had no run.
  CHECK_EQ(rig.look().fields(3, "description").size(), 3 + too_many);
}

}  // namespace
}  // namespace opscope::test
