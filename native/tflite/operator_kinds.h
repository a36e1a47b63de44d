// Tells which types of TFLite node can correspond to an XNNPACK operator, judging only by names.
// attribution.cc uses this.
#pragma once

#include <string_view>

namespace opscope::tflite {

// How much work a node does, from least to most. XNNPACK can fuse a kView or kFusable node into a
// neighbouring node.
enum class Weight { kView, kFusable, kSolid, kHeavy };

Weight weight_of(std::string_view type);

// Whether the name that XNNPACK reports is that of a convolution or a matrix multiplication.
bool is_heavy(std::string_view reported);

// Whether an operator that XNNPACK reports by this name can be a node of this type.
bool can_be(std::string_view reported, std::string_view type);

}  // namespace opscope::tflite
