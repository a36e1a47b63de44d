#include "onnxruntime/describer.h"

#include <algorithm>
#include <iterator>
#include <new>
#include <utility>

namespace opscope::onnxruntime {
namespace {

// The runtime cannot list a node's attributes, so each is asked for by its name. A rule holds for
// every type whose name contains its `family`. src/opscope/_work reads these attributes.
struct AttributeRule {
  enum Kind { kInteger, kIntegers, kText };
  const char *family, *name;
  Kind kind;
};
constexpr AttributeRule kAttributeRules[] = {
    {"Conv", "group", AttributeRule::kInteger},
    {"Conv", "strides", AttributeRule::kIntegers},
    {"Conv", "activation", AttributeRule::kText},
    {"Conv", "channels_last", AttributeRule::kInteger},
    {"Gemm", "transA", AttributeRule::kInteger},
    {"Gemm", "transB", AttributeRule::kInteger},
    {"MatMul", "transA", AttributeRule::kInteger},
    {"MatMul", "transB", AttributeRule::kInteger},
    {"MatMul", "transBatchA", AttributeRule::kInteger},
    {"MatMulNBits", "bits", AttributeRule::kInteger},
    {"MatMulNBits", "accuracy_level", AttributeRule::kInteger},
    {"Einsum", "equation", AttributeRule::kText},
    {"Attention", "num_heads", AttributeRule::kInteger},
    {"Attention", "q_num_heads", AttributeRule::kInteger},
    {"Attention", "kv_num_heads", AttributeRule::kInteger},
    {"Attention", "qkv_hidden_sizes", AttributeRule::kIntegers},
    {"LSTM", "layout", AttributeRule::kInteger},
    {"GRU", "layout", AttributeRule::kInteger},
    {"RNN", "layout", AttributeRule::kInteger},
};

bool applies(const AttributeRule& rule, const std::string& op_type) {
  return op_type.find(rule.family) != std::string::npos;
}

constexpr const char* kOutOfMemory = "there was not enough memory to describe an operator";

// The C API gives a kernel's output only by making one. But a context finds its inputs by an index
// into the run's values, so this points that index at an output for a moment. The call is over, and
// no other thread has its context.
class OutputAsInput {
 public:
  OutputAsInput(void* context, size_t value_starts, size_t position)
      : starts_(reinterpret_cast<int32_t*>(address_of(context) + value_starts)),
        inputs_start_(std::exchange(starts_[0], starts_[2] + position)) {}
  ~OutputAsInput() { starts_[0] = inputs_start_; }

 private:
  int32_t* const starts_;
  const int32_t inputs_start_;
};

}  // namespace

Describer::Describer(const Layout& layout, const std::vector<Kernel>& kernels,
                     const std::vector<OperatorId>& ops, const std::vector<std::string>& results)
    : api_(layout.c_api),
      value_starts_(layout.value_starts),
      results_(results.begin(), results.end()) {
  const auto info_of = [&](const Kernel& kernel) {
    return *reinterpret_cast<const Address*>(kernel.object + layout.kernel_info);
  };
  bool has_one_provider = !kernels.empty();
  for (size_t i = 0; i < kernels.size(); ++i) {
    const OperatorDescription& node = kernels[i].description;
    has_one_provider &= node.placement == kernels[0].description.placement;
    for (const std::string& name : api_.output_names(info_of(kernels[i]))) {
      if (results_.count(name)) result_writers_.insert(ops[i]);
    }
    if (std::any_of(std::begin(kAttributeRules), std::end(kAttributeRules),
                    [&](const AttributeRule& rule) { return applies(rule, node.op_type); }) ||
        !kernels[i].attributes.empty()) {
      nodes_[ops[i]] = {node.op_type, kernels[i].attributes};
    }
  }
  if (has_one_provider) idle_arena_bytes_ = api_.arena_bytes(info_of(kernels[0]));
}

std::vector<TensorDescription> Describer::inputs_of(const Call& call) const {
  std::vector<TensorDescription> inputs;
  std::vector<std::string> names = api_.input_names(call.info);
  for (size_t position = 0; position < names.size(); ++position) {
    if (names[position].empty()) continue;
    auto input = api_.input(call.context, position);
    if (input && api_.is_constant_input(call.info, position)) {
      input->role = TensorDescription::kWeight;
    } else if (!input && (input = api_.declared_input(call.info, position))) {
      input->role = TensorDescription::kPackedWeight;
    }
    if (!input) continue;
    input->name = std::move(names[position]);
    input->position = position;
    inputs.push_back(std::move(*input));
  }
  return inputs;
}

std::vector<TensorDescription> Describer::outputs_of(const Call& call) const {
  std::vector<TensorDescription> outputs;
  if (!value_starts_) return outputs;
  std::vector<std::string> names = api_.output_names(call.info);
  for (size_t position = 0; position < names.size(); ++position) {
    if (names[position].empty()) continue;
    const OutputAsInput redirected(call.context, value_starts_, position);
    auto output = api_.input(call.context, 0);
    if (!output) continue;
    output->role =
        results_.count(names[position]) ? TensorDescription::kResult : TensorDescription::kOutput;
    output->name = std::move(names[position]);
    output->position = position;
    outputs.push_back(std::move(*output));
  }
  return outputs;
}

std::vector<Attribute> Describer::attributes_of(const Call& call) const {
  const auto node = nodes_.find(call.op);
  if (node == nodes_.end()) return {};
  std::vector<Attribute> attributes = node->second.attributes;
  for (const AttributeRule& rule : kAttributeRules) {
    if (!applies(rule, node->second.op_type)) continue;
    if (rule.kind == AttributeRule::kInteger) {
      if (const auto value = api_.integer_attribute(call.info, rule.name))
        attributes.push_back({rule.name, {}, {*value}});
    } else if (rule.kind == AttributeRule::kIntegers) {
      if (const auto values = api_.integers_attribute(call.info, rule.name))
        attributes.push_back({rule.name, {}, *values});
    } else if (const auto text = api_.text_attribute(call.info, rule.name)) {
      attributes.push_back({rule.name, *text, {}});
    }
  }
  return attributes;
}

void Describer::note_first_start(Recorder& recorder, const Call& call) const noexcept try {
  recorder.first_seen(call.op, inputs_of(call), attributes_of(call));
} catch (const std::bad_alloc&) {
  recorder.note_fault(kOutOfMemory);
}

void Describer::note_first_end(Recorder& recorder, const Call& call) const noexcept try {
  recorder.first_ended(call.op, outputs_of(call));
} catch (const std::bad_alloc&) {
  recorder.note_fault(kOutOfMemory);
}

void Describer::add_to(Run& run, const Call& call) const noexcept try {
  if (!value_starts_) return run.forgo_description();
  // A planned run takes its memory at the start, except for the model's outputs.
  const bool may_have_grown = run.wants_arena() || result_writers_.count(call.op);
  if (run.is_described() && may_have_grown && idle_arena_bytes_ != kAbsent) {
    const uint64_t bytes = api_.arena_bytes(call.info);
    if (bytes != kAbsent) run.note_arena(std::max(bytes, idle_arena_bytes_) - idle_arena_bytes_);
  }
  if (!run.wants_call(call.op)) return;
  std::vector<TensorDescription> tensors = inputs_of(call);
  for (TensorDescription& output : outputs_of(call)) tensors.push_back(std::move(output));
  run.add_call(call.op, tensors);
} catch (const std::bad_alloc&) {
  run.forgo_description();
}

}  // namespace opscope::onnxruntime
