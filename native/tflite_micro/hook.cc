#include "tflite_micro/hook.h"

#include <algorithm>
#include <cstring>

namespace opscope::tflite_micro {
namespace {

constexpr uint32_t kUntimed = 0, kTimed = 1;  // The handles that `begin_event` returns.

}  // namespace

Hook::Hook(const Layout& layout, Address object, std::shared_ptr<Recorder> recorder)
    : layout_(layout),
      interpreter_(unhooked_interpreter_of(layout, object)),
      graph_(interpreter_ + layout.graph),
      recorder_(std::move(recorder)) {}

void Hook::add_node(OperatorDescription description, std::vector<TensorDescription> tensors,
                    std::vector<Attribute> attributes) {
  if (description.graph >= subgraphs_.size()) {
    subgraphs_.resize(description.graph + 1);
    open_.resize(subgraphs_.size());
  }
  Subgraph& subgraph = subgraphs_[description.graph];
  subgraph.nodes.push_back({std::move(description), std::move(tensors), std::move(attributes), {}});
  subgraph.latest.emplace_back();
}

void Hook::set_attached(bool attached) { profiler_of(layout_, graph_) = attached ? this : nullptr; }

std::pair<Address, size_t> Hook::memory_of(Address function, size_t position) const {
  const Address tensor = tensor_of(interpreter_, function, position);
  const Peek peek;
  return {peek.word(tensor + layout_.tensor_data), peek.word(tensor + layout_.tensor_bytes)};
}

uint32_t Hook::number_at(size_t offset) const {
  uint32_t number;
  std::memcpy(&number, reinterpret_cast<const void*>(graph_ + offset), sizeof number);
  return number;
}

OperatorId Hook::operator_of(Described& node, OperatorId parent) noexcept try {
  for (const auto& [known_parent, op] : node.by_parent) {
    if (known_parent == parent) return op;
  }
  node.description.parent = parent;
  const OperatorId op = recorder_->add_operator(node.description);
  node.by_parent.emplace_back(parent, op);
  if (op == kNoOperator) return op;
  const auto outputs =
      std::find_if(node.tensors.begin(), node.tensors.end(),
                   [](const TensorDescription& each) { return each.is_written(); });
  recorder_->first_seen(op, {node.tensors.begin(), outputs}, node.attributes);
  recorder_->first_ended(op, {outputs, node.tensors.end()});
  return op;
} catch (const std::exception& error) {
  recorder_->note_fault(error.what());
  return kNoOperator;
}

uint32_t Hook::begin_event(const char*) {
  Run* const run = recorder_->threads().timed();
  if (!run || depth_ == open_.size()) return kUntimed;

  const uint32_t number = number_at(layout_.subgraph), index = number_at(layout_.node);
  if (number >= subgraphs_.size() || index >= subgraphs_[number].latest.size()) {
    recorder_->note_fault("the interpreter ran a node that the model does not have");
    return kUntimed;
  }
  Subgraph& subgraph = subgraphs_[number];
  Latest& latest = subgraph.latest[index];
  if (latest.op == kNoOperator || latest.parent != run->enclosing) {
    latest = {run->enclosing, operator_of(subgraph.nodes[index], run->enclosing)};
    if (latest.op == kNoOperator) return kUntimed;
  }
  run->reach(latest.op);
  run->enclosing = latest.op;
  open_[depth_++] = {run, latest.op, latest.parent, &subgraph.nodes[index], now()};
  return kTimed;
}

void Hook::end_event(uint32_t handle) {
  if (handle == kUntimed) return;
  const Ticks end = now();
  const Open& open = open_[--depth_];
  open.run->add(open.op, open.start, end);
  open.run->enclosing = open.parent;
  if (open.run->is_described()) describe(open);
}

[[gnu::cold]] void Hook::describe(const Open& open) const noexcept {
  open.run->note_arena(arena_bytes_);
  open.run->add_call(open.op, open.node->tensors);
}

}  // namespace opscope::tflite_micro
