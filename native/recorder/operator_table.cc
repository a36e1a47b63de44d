#include "recorder/operator_table.h"

#include <algorithm>
#include <cstring>
#include <iterator>
#include <stdexcept>
#include <string_view>

#include "recorder/text.h"

namespace opscope {
namespace {

void append_field(std::string& text, std::string_view field) {
  field = truncate_utf8(field, kMaxFieldBytes);
  std::replace_copy(field.begin(), field.end(), std::back_inserter(text), kFieldSeparator, '?');
  text += kFieldSeparator;
}

std::string shape_field(const InputDescription& input) {
  if (!input.is_tensor) return "none";
  std::string field;
  for (const int64_t size : input.shape) field += std::to_string(size) + ' ';
  return field;
}

// Writes the float's bits as an integer. That is exact, and independent of the application's
// locale.
std::string scale_field(float scale) {
  uint32_t bits;
  std::memcpy(&bits, &scale, sizeof bits);
  return std::to_string(bits);
}

std::string text_of(const std::vector<InputDescription>& inputs) {
  std::string text;
  for (const InputDescription& input : inputs) {
    append_field(text, input.name);
    append_field(text, input.dtype);
    append_field(text, shape_field(input));
    append_field(text, scale_field(input.scale));
    append_field(text, std::to_string(input.zero_point));
  }
  return text;
}

}  // namespace

OperatorId OperatorTable::add(const OperatorDescription& description) {
  std::string text;
  append_field(text, description.name);
  append_field(text, description.op_type);
  append_field(text, description.placement);
  for (const std::string& source : description.sources) append_field(text, source);

  std::string key = text + std::to_string(description.index) + ' ' +
                    std::to_string(description.parent) + ' ' + std::to_string(description.graph);
  if (const auto known = ids_.find(key); known != ids_.end()) return known->second;

  if (entries_.size() == block_.operators.size)
    throw std::length_error("the operator table is full");
  const auto op = static_cast<OperatorId>(entries_.size());
  entries_.reserve(block_.operators.size);
  const Range stored = store(text);
  ids_.emplace(std::move(key), op);
  const uint64_t parent = description.parent == kNoOperator ? kAbsent : description.parent;
  entries_.push_back({parent, static_cast<uint64_t>(description.index), 0, stored, {}});
  write(op);
  block_.counters[0].operators.publish(op + 1);  // Releases the record and its description.
  return op;
}

void OperatorTable::first_seen(OperatorId op, const std::vector<InputDescription>& inputs) {
  if (op == kNoOperator || entries_[op].order != 0) return;
  entries_[op].order = ++seen_;
  try {
    entries_[op].inputs = store(text_of(inputs));
  } catch (...) {
    write(op);  // The operator's inputs are lost, but its `order` is still stored.
    throw;
  }
  write(op);
}

void OperatorTable::set_metadata(const std::string& about) {
  const Range stored = store(about);
  block_.counters[0].about.publish(stored.at << 32 | stored.bytes);  // Releases the text.
}

void OperatorTable::rewrite() noexcept {
  text_.copy(block_.text.items, text_.size());
  for (OperatorId op = 0; op < entries_.size(); ++op) write(op);
  // Relaxed stores are enough. Only the child of a fork calls this, before it has a thread that
  // could read the block.
  block_.counters[0].text_bytes.set(text_.size());
  block_.counters[0].operators.set(entries_.size());
}

void OperatorTable::write(OperatorId op) noexcept {
  const Entry& entry = entries_[op];
  OperatorRecord& record = block_.operators[op];
  record.parent.set(entry.parent);
  record.index.set(entry.index);
  record.description_at.set(entry.description.at);
  record.description_bytes.set(entry.description.bytes);
  record.inputs_at.set(entry.inputs.at);
  record.inputs_bytes.set(entry.inputs.bytes);
  record.order.publish(entry.order);  // Releases the inputs.
}

OperatorTable::Range OperatorTable::store(const std::string& text) {
  const Range range{text_.size(), text.size()};
  if (range.bytes > block_.text.size - range.at) {
    throw std::length_error("the operators' names do not fit in the table");
  }
  text_ += text;
  text.copy(&block_.text[range.at], range.bytes);
  block_.counters[0].text_bytes.publish(text_.size());  // Releases the text, which is not atomic.
  return range;
}

}  // namespace opscope
