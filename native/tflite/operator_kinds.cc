#include "tflite/operator_kinds.h"

#include <algorithm>
#include <iterator>

namespace opscope::tflite {
namespace {

// In these lists, every type has a space on both sides, so that `is_among` can match whole words.
constexpr std::string_view kViews = " RESHAPE SQUEEZE EXPAND_DIMS VAR_HANDLE ";
constexpr std::string_view kFusable =
    " PAD PADV2 RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1 QUANTIZE DEQUANTIZE CAST TRANSPOSE "
    "READ_VARIABLE ASSIGN_VARIABLE ";
constexpr std::string_view kHeavy =
    " CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED BATCH_MATMUL TRANSPOSE_CONV "
    "Convolution2DTransposeBias ";
constexpr std::string_view kReductions = " AVERAGE_POOL_2D MEAN SUM REDUCE_MAX REDUCE_MIN ";
constexpr std::string_view kUnary =
    " ABS CAST CEIL COS DEQUANTIZE ELU EXP FLOOR GELU HARD_SWISH LEAKY_RELU LOG LOGISTIC NEG "
    "QUANTIZE RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 ROUND RSQRT SIGN SIN SQRT SQUARE TANH ";

struct Kind {
  std::string_view reported;  // A prefix of the name that XNNPACK reports.
  std::string_view types;
};

// The first matching row is used. A name that matches no row is treated as a unary operator.
constexpr Kind kKinds[] = {
    {"Convolution", kHeavy},
    {"Deconvolution", kHeavy},
    {"Fully Connected", kHeavy},
    {"Dynamic Fully Connected", kHeavy},
    {"Batch Matrix", kHeavy},
    {"Average Pooling", kReductions},
    {"Global Average", kReductions},
    {"Mean", kReductions},
    {"Sum", kReductions},
    {"Reduce", kReductions},
    {"Max Pooling", " MAX_POOL_2D "},
    {"ArgMax Pooling", " MaxPoolingWithArgmax2D "},
    {"Unpooling", " MaxUnpooling2D "},
    {"Binary", " ADD SUB MUL DIV MAXIMUM MINIMUM SQUARED_DIFFERENCE PRELU "},
    {"Add", " ADD "},
    {"Subtract", " SUB "},
    {"Multiply", " MUL "},
    {"Divide", " DIV "},
    {"Maximum", " MAXIMUM "},
    {"Minimum", " MINIMUM "},
    {"PReLU", " PRELU "},
    {"Squared Difference", " SQUARED_DIFFERENCE "},
    {"Square Root", " SQRT "},
    {"Square", " SQUARE MUL "},
    {"Clamp", " RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 MAXIMUM MINIMUM "},
    {"Static Reshape", " RESHAPE SQUEEZE EXPAND_DIMS "},
    {"Static Expand", " EXPAND_DIMS "},
    {"Copy", " RESHAPE SQUEEZE EXPAND_DIMS CONCATENATION SPLIT READ_VARIABLE ASSIGN_VARIABLE "},
    {"Slice", " SLICE STRIDED_SLICE "},
    {"Constant Pad", " PAD PADV2 "},
    {"Transpose", " TRANSPOSE "},
    {"Depth To Space", " DEPTH_TO_SPACE "},
    {"Space To Depth", " SPACE_TO_DEPTH "},
    {"Resize", " RESIZE_BILINEAR "},
    {"Softmax", " SOFTMAX "},
    {"Convert", " QUANTIZE DEQUANTIZE CAST "},
    {"Pack", ""},
};

bool is_among(std::string_view type, std::string_view types) {
  if (type.empty()) return false;
  for (size_t at = 0; (at = types.find(type, at + 1)) != types.npos;) {
    if (types[at - 1] == ' ' && types.substr(at + type.size(), 1) == " ") return true;
  }
  return false;
}

std::string_view types_of(std::string_view reported) {
  const auto kind = std::find_if(std::begin(kKinds), std::end(kKinds), [&](const Kind& row) {
    return reported.substr(0, row.reported.size()) == row.reported;
  });
  return kind == std::end(kKinds) ? kUnary : kind->types;
}

}  // namespace

Weight weight_of(std::string_view type) {
  if (is_among(type, kViews)) return Weight::kView;
  if (is_among(type, kFusable)) return Weight::kFusable;
  return is_among(type, kHeavy) ? Weight::kHeavy : Weight::kSolid;
}

bool is_heavy(std::string_view reported) { return types_of(reported) == kHeavy; }

bool can_be(std::string_view reported, std::string_view type) {
  return is_among(type, types_of(reported));
}

}  // namespace opscope::tflite
