#include "onnxruntime/sources.h"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <random>

#include "fixture.h"

namespace opscope::test {
namespace {

using onnxruntime::GraphNode;
using onnxruntime::ModelGraph;
using onnxruntime::skim_model_bytes;
using onnxruntime::skim_model_file;

std::string proto_varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += char(value | 0x80);
  return bytes + char(value);
}

std::string proto_field(int number, const std::string& content) {
  return proto_varint(number << 3 | 2) + proto_varint(content.size()) + content;
}

std::string onnx_node(const std::string& name, const std::string& type, const Texts& inputs,
                      const std::string& output, const std::string& attribute = "") {
  std::string node;
  for (const std::string& input : inputs) node += proto_field(1, input);
  node += proto_field(2, output) + proto_field(3, name) + proto_field(4, type);
  return proto_field(1, attribute.empty() ? node : node + proto_field(5, attribute));
}

// Its weight is a Constant of 3 x 2, whose first dimension is not packed and whose second is.
std::string conv_model(size_t weight_bytes = 24) {
  const std::string weight =
      "\x08\x03" + proto_field(1, "\x02") + proto_field(9, std::string(weight_bytes, 'w'));
  const std::string body =
      proto_field(1, "body") + proto_field(6, onnx_node("", "Neg", {"y"}, "z"));
  return proto_field(
      7, onnx_node("", "Constant", {}, "w", proto_field(5, weight)) +
             onnx_node("conv", "Conv", {"x", "w"}, "c") +
             onnx_node("same", "Identity", {"c"}, "i") + onnx_node("sum", "Add", {"x", "i"}, "s") +
             onnx_node("", "Relu", {"s"}, "r") + onnx_node("gate", "Sigmoid", {"r"}, "g") +
             onnx_node("gated", "Mul", {"r", "g"}, "y") +
             onnx_node("loop", "Loop", {"n"}, "out", body));
}

GraphNode kernel_node(const std::string& name, const std::string& type, const Texts& inputs,
                      const std::string& output, const std::string& activation = "") {
  return {{name, type, "CPU", 0, kNoOperator, {}}, inputs, {output}, activation};
}

std::vector<GraphNode> conv_kernels() {
  return {kernel_node("ReorderInput", "ReorderInput", {"x"}, "t0"),
          kernel_node("c_nchwc", "Conv", {"t0", "t1", "", "t0"}, "t2", "Relu"),
          kernel_node("Swish", "Swish", {"t2"}, "t3"),
          kernel_node("ReorderOutput", "ReorderOutput", {"t3"}, "y")};
}

Texts source_names(const ModelGraph& graph, const std::vector<GraphNode>& kernels) {
  Texts all;
  for (const auto& sources : onnxruntime::find_sources(graph, kernels)) {
    std::string& names = all.emplace_back();
    for (const auto* node : sources.nodes) names += (names.empty() ? "" : " ") + node->name;
  }
  return all;
}

TEST(blocked_kernels_get_their_nodes_in_any_order_of_the_kernels) {
  const ModelGraph graph = skim_model_bytes(conv_model());
  std::vector<GraphNode> kernels = conv_kernels();
  CHECK_EQ(source_names(graph, kernels), Texts{"", "conv sum Relu_3", "gated gate", ""});
  CHECK_EQ(onnxruntime::find_sources(graph, kernels)[1].weight_dims, std::vector<int64_t>{3, 2});
  std::reverse(kernels.begin(), kernels.end());
  CHECK_EQ(source_names(graph, kernels), Texts{"", "gated gate", "conv sum Relu_3", ""});
}

TEST(a_node_that_two_kernels_claim_is_a_source_of_neither) {
  const ModelGraph graph = skim_model_bytes(proto_field(
      7, onnx_node("turn", "Transpose", {"x"}, "t") + onnx_node("one", "MatMul", {"t", "x"}, "a") +
             onnx_node("two", "MatMul", {"t", "t"}, "b")));
  CHECK_EQ(source_names(graph, {kernel_node("p", "FusedMatMul", {"x", "x"}, "a"),
                                kernel_node("q", "FusedMatMul", {"x", "x"}, "b")}),
           Texts{"one", "two"});
}

TEST(a_model_file_is_skimmed_past_its_weights_and_into_its_bodies) {
  const Folder folder;
  std::filesystem::create_directories(folder.path);
  const std::string path = folder.path + "/model.onnx";
  std::ofstream(path) << conv_model(100'000);
  const ModelGraph graph = skim_model_file(path);
  CHECK_EQ(graph.nodes.size(), 7);
  CHECK_EQ(graph.nodes[6].bodies.at(0).attribute, "body");
  CHECK_EQ(graph.nodes[6].bodies[0].nodes.at(0).name, "Neg_0");
}

TEST(what_is_not_a_whole_model_has_no_nodes) {
  const Folder folder;
  std::filesystem::create_directories(folder.path);
  const std::string pipe = folder.path + "/pipe", model = conv_model();
  CHECK_EQ(mkfifo(pipe.c_str(), 0600), 0);
  for (const std::string& path : {pipe, folder.path, folder.path + "/missing"}) {
    CHECK(skim_model_file(path).nodes.empty());
  }
  for (size_t size = 0; size < model.size(); ++size) {
    CHECK(skim_model_bytes(model.substr(0, size)).nodes.empty());
  }
  CHECK(skim_model_bytes(proto_field(2, "..ORTM") + model).nodes.empty());
  std::string nested;
  for (int depth = 0; depth < 1000; ++depth) {
    nested = onnx_node("if", "If", {}, "y", proto_field(6, nested));
  }
  CHECK(skim_model_bytes(proto_field(7, nested)).nodes.empty());
}

TEST(a_damaged_model_never_gives_a_node_to_two_kernels) {
  const std::string model = conv_model();
  std::mt19937 random(1);
  size_t with_sources = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string damaged = model;
    for (int i = 0; i <= round % 3; ++i) {
      // A byte from elsewhere in the model makes cycles and repeated names.
      damaged[random() % model.size()] =
          round % 2 ? char(random()) : model[random() % model.size()];
    }
    const ModelGraph graph = skim_model_bytes(damaged);
    std::vector<const void*> nodes;
    for (const auto& sources : onnxruntime::find_sources(graph, conv_kernels())) {
      nodes.insert(nodes.end(), sources.nodes.begin(), sources.nodes.end());
    }
    std::sort(nodes.begin(), nodes.end());
    CHECK(std::adjacent_find(nodes.begin(), nodes.end()) == nodes.end());
    with_sources += !nodes.empty();
  }
  CHECK(with_sources > 300);
}

TEST(a_cycle_in_the_model_ends_the_search) {
  const ModelGraph graph = skim_model_bytes(proto_field(
      7, onnx_node("a", "Identity", {"q"}, "p") + onnx_node("b", "Identity", {"p"}, "q") +
             onnx_node("c", "Add", {"y", "p"}, "s") + onnx_node("d", "Relu", {"s"}, "y")));
  CHECK_EQ(source_names(graph, {kernel_node("y_nchwc", "Conv", {"x"}, "y"),
                                kernel_node("k", "Abs", {"x"}, "p")}),
           Texts{"", ""});
}

}  // namespace
}  // namespace opscope::test
