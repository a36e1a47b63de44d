// Finds ONNX Runtime's C++ objects inside its Python objects. Everything else in this directory
// takes the C++ objects, and so works in a program that has no Python.
#pragma once

#include "onnxruntime/layout.h"

namespace opscope::onnxruntime::python {

// All of these take the addresses of pybind11 objects, and throw std::runtime_error if the memory
// does not hold what they expect.

// Learns the two offsets of the wrapping, and then calls `learn_layout`.
Layout learn_from_canaries(Address first_canary, Address second_canary);

// Returns the InferenceSession.
Address session_in(const Layout& layout, Address session_object);

// Returns the RunOptions. This is called for each run, so it checks nothing.
inline Address options_in(const Layout& layout, Address options_object) {
  return *reinterpret_cast<const Address*>(options_object + layout.wrapped);
}

}  // namespace opscope::onnxruntime::python
