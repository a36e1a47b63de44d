// The private offsets that the TFLite Micro hook needs. All of them are learnt from canaries, which
// are interpreters of a small model with known content.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "memory/peek.h"

namespace opscope::tflite_micro {

// Declares the virtual functions of tflite::MicroProfilerInterface in the same order, so that the
// vtables match.
class Profiler {
 public:
  virtual ~Profiler() = default;
  virtual uint32_t begin_event(const char* tag) = 0;
  virtual void end_event(uint32_t handle) = 0;
};

struct Layout {
  size_t wrapper;      // In the Python object: the pointer to its InterpreterWrapper.
  size_t interpreter;  // In InterpreterWrapper: the pointer to its MicroInterpreter.
  size_t graph;  // In MicroInterpreter: its MicroInterpreterGraph, which holds the next three.
  size_t profiler;
  size_t subgraph, node;  // The 32-bit indices of the subgraph and node that are running.
  Address graph_vtable;
  size_t tensor_data, tensor_bytes;  // In a TfLiteTensor, which Micro lays out in its own way.
};

using Position = std::pair<uint32_t, uint32_t>;  // A subgraph, and a node in it.

// The functions that learn offsets throw std::runtime_error unless each offset has exactly one
// candidate.

// Learns the offsets that lead from a Python object to the graph's profiler. It needs the graph's
// exported constructor, and the Python objects of two canaries.
Layout learn_objects(Address graph_constructor, Address first_canary, Address second_canary);

// Adds the tensor offsets to `layout`. The canary's first input must be one byte long, and its
// second input must hold `content`.
Layout learn_tensor(Layout layout, Address canary, Address input_function,
                    const std::string& content);

// Calls `function`, which is the exported MicroInterpreter::input or ::output, and returns the
// address of the TfLiteTensor.
inline Address tensor_of(Address interpreter, Address function, size_t position) {
  return reinterpret_cast<Address (*)(Address, size_t)>(function)(interpreter, position);
}

// Learns the offsets `subgraph` and `node` by observing one run of a canary. The canary's nodes
// must begin in the order given by `expected`.
class PositionProbe final : Profiler {
 public:
  PositionProbe(const Layout& layout, Address canary);
  PositionProbe(const PositionProbe&) = delete;
  ~PositionProbe() override;
  Layout learnt(const std::vector<Position>& expected) const;

 private:
  uint32_t begin_event(const char*) override;
  void end_event(uint32_t) override {}

  Layout layout_;
  Address graph_;
  Peek peek_;
  std::vector<std::vector<uint32_t>> seen_;
};

// Returns the MicroInterpreter of a Python object. Throws if the graph is not where the layout
// says, or if the graph already has a profiler.
Address unhooked_interpreter_of(const Layout& layout, Address object);

inline Profiler*& profiler_of(const Layout& layout, Address graph) {
  return *reinterpret_cast<Profiler**>(graph + layout.profiler);
}

}  // namespace opscope::tflite_micro
