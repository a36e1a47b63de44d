#include "tflite/attributes.h"

#include <iterator>

namespace opscope::tflite {
namespace {

// The starts of the structs that a node's `builtin_data` points to. Like those in c_api.h, they are
// public, and new versions only append fields.
struct Window {
  int padding, stride_width, stride_height;
};
struct Convolution {
  Window window;
  int activation;
};
struct DepthwiseConvolution {
  Window window;
  int depth_multiplier, activation;
};
struct FullyConnected {
  int activation;
};
struct BatchMatmul {
  bool adj_x, adj_y;
};

constexpr const char* kActivations[] = {"NONE",  "RELU", "RELU_N1_TO_1",
                                        "RELU6", "TANH", "SIGN_BIT"};

template <class Parameters>
const Parameters& parameters(const Node& node) {
  return *static_cast<const Parameters*>(node.builtin_data);
}

int activation_of(const Node& node, std::string_view type) {
  if (type == "CONV_2D") return parameters<Convolution>(node).activation;
  if (type == "DEPTHWISE_CONV_2D") return parameters<DepthwiseConvolution>(node).activation;
  return type == "FULLY_CONNECTED" ? parameters<FullyConnected>(node).activation : 0;
}

}  // namespace

std::vector<Attribute> attributes_of(const Node& node, std::string_view type) {
  if (!node.builtin_data) return {};
  if (type == "BATCH_MATMUL") {
    const auto& [adj_x, adj_y] = parameters<BatchMatmul>(node);
    return {{"adj_x", {}, {adj_x}}, {"adj_y", {}, {adj_y}}};
  }
  std::vector<Attribute> attributes;
  if (type == "CONV_2D" || type == "DEPTHWISE_CONV_2D" || type == "TRANSPOSE_CONV") {
    const Window& window = parameters<Window>(node);
    attributes.push_back({"strides", {}, {window.stride_height, window.stride_width}});
  }
  const size_t activation = activation_of(node, type);
  if (activation && activation < std::size(kActivations)) {
    attributes.push_back({"activation", kActivations[activation], {}});
  }
  return attributes;
}

}  // namespace opscope::tflite
