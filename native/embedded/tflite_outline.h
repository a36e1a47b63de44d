// Works out from a subgraph's nodes what TFLite does not tell a delegate: which model this is, and
// which tensors are its inputs and outputs.
#pragma once

#include <string>
#include <vector>

#include "tflite/c_api.h"

namespace opscope::embedded {

struct Outline {
  // A hash of the nodes, their connections, the tensors' names and types, and samples of each
  // weight. It leaves out the shapes of other tensors, which a program may have changed.
  std::string hash;
  std::vector<int> inputs;   // The tensors that are read, and that no node writes.
  std::vector<int> outputs;  // The tensors that are written, and that no node reads.
};

// Call this from the `init` of a partition. Throws std::exception.
Outline outline_of(tflite::Context* context);

}  // namespace opscope::embedded
