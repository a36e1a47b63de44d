#include "onnxruntime/stable_names.h"

#include "fixture.h"

namespace opscope::test {
namespace {

using onnxruntime::GraphNode;

GraphNode graph_node(const std::string& name, const std::string& type, const std::string& input,
                     const std::string& output, const std::string& provider = "CPU") {
  return {{name, type, provider, 0, kNoOperator, {}}, {input}, {output}};
}

Texts stable_names(std::vector<GraphNode> nodes) {
  Texts names;
  for (const size_t at : onnxruntime::stabilise_names(nodes)) {
    const OperatorDescription& node = nodes[at].description;
    names.push_back(node.name + ' ' + node.op_type + ' ' + std::to_string(node.namesake));
  }
  return names;
}

TEST(a_node_with_a_counter_is_named_after_a_value_of_the_model) {
  const Texts expected{"ReorderInput ReorderInput 1", "ReorderOutput@a ReorderOutput 1",
                       "ReorderOutput@b ReorderOutput 1", "a_nchwc Conv 1", "my_token_ Add 1"};
  for (const auto& [first, second] : {std::pair("ReorderOutput", "ReorderOutput_token_4"),
                                      {"ReorderOutput_token_9", "ReorderOutput"}}) {
    CHECK_EQ(stable_names({graph_node("ReorderInput", "ReorderInput", "x", "reorder"),
                           graph_node("a_nchwc", "Conv", "reorder", "reorder_token_1"),
                           graph_node(first, "ReorderOutput", "reorder_token_1", "b"),
                           graph_node(second, "ReorderOutput", "reorder_token_1", "a"),
                           graph_node("my_token_", "Add", "a", "y")}),
             expected);
  }
}

TEST(a_node_between_made_up_values_is_named_after_the_node_before_it) {
  CHECK_EQ(
      stable_names({graph_node("conv", "Conv", "x", "reorder_token_3"),
                    graph_node("scale_token_8", "Mul", "reorder_token_3", "reorder_token_5"),
                    graph_node("ReorderOutput_token_9", "ReorderOutput", "reorder_token_5", "y")}),
      Texts{"ReorderOutput@y ReorderOutput 1", "conv Conv 1", "scale@conv Mul 1"});
}

TEST(a_graph_without_reorders_keeps_its_counters) {
  CHECK_EQ(stable_names({graph_node("Gelu_token_5", "Gelu", "x", "y")}),
           Texts{"Gelu_token_5 Gelu 1"});
}

TEST(a_compiled_subgraph_loses_the_counters_of_its_name_and_its_type) {
  CHECK_EQ(
      stable_names({graph_node("EP_sub-graph_12_0", "sub-graph_12", "x", "y", "EP"),
                    graph_node("Add_1", "Add", "y", "z"), graph_node("Add_1", "Add", "z", "w")}),
      Texts{"Add_1 Add 1", "Add_1 Add 2", "EP_sub-graph@y sub-graph 1"});
}

}  // namespace
}  // namespace opscope::test
