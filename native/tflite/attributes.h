// Reads the attributes of a node that decide how much work it does, or that explain its time.
#pragma once

#include <string_view>
#include <vector>

#include "recorder/tensor_description.h"
#include "tflite/c_api.h"

namespace opscope::tflite {

std::vector<Attribute> attributes_of(const Node& node, std::string_view type);

}  // namespace opscope::tflite
