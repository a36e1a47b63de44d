#include "recorder/operator_table.h"

#include <algorithm>
#include <cstring>
#include <iterator>
#include <string_view>

#include "recorder/text.h"

namespace opscope {
namespace {

void append_field(std::string& text, std::string_view field) {
  field = truncate_utf8(field, kMaxFieldBytes);
  std::replace_copy(field.begin(), field.end(), std::back_inserter(text), kFieldSeparator, '?');
  text += kFieldSeparator;
}

std::string numbers_field(const std::vector<int64_t>& numbers) {
  std::string field;
  for (const int64_t number : numbers) field += std::to_string(number) + ' ';
  return field;
}

// Writes the float's bits as an integer. That is exact, and independent of the application's
// locale.
std::string scale_field(float scale) {
  uint32_t bits;
  std::memcpy(&bits, &scale, sizeof bits);
  return std::to_string(bits);
}

// A tensor has five fields: name, type, dimensions, scale, and the four numbers zero point, role,
// position and bytes. A block of version 2 has only the first of those numbers. An attribute has
// its name, its text, its numbers, and two empty fields.
std::string text_of(const std::vector<TensorDescription>& tensors,
                    const std::vector<Attribute>& attributes = {}) {
  std::string text;
  for (const TensorDescription& tensor : tensors) {
    append_field(text, tensor.name);
    append_field(text, tensor.dtype);
    append_field(text, tensor.is_tensor ? numbers_field(tensor.shape) : "none");
    append_field(text, scale_field(tensor.scale));
    append_field(text, numbers_field({tensor.zero_point, tensor.role, int64_t(tensor.position),
                                      int64_t(tensor.bytes)}));
  }
  for (const Attribute& attribute : attributes) {
    append_field(text, attribute.name);
    append_field(text, attribute.text);
    append_field(text, numbers_field(attribute.numbers));
    text.append(2, kFieldSeparator);
  }
  return text;
}

// Appends to the block's text, and returns false if there is no room.
bool store(const Block& block, const std::string& text, Cell32& at, Cell32& bytes) {
  Cell& used = block.counters[0].text_bytes;
  if (text.size() > block.text.size - used.get()) return false;
  text.copy(&block.text[used.get()], text.size());
  at.set(used.get());
  used.publish(used.get() + text.size());  // Releases the text, which is not atomic.
  bytes.publish(text.size());              // Releases `at` and `used`.
  return true;
}

std::string_view inputs_in(const Block& block, const OperatorRecord& record) {
  const std::string_view text(block.text.items, block.text.size);
  return text.substr(std::min<size_t>(record.inputs_at.get(), text.size()),
                     record.inputs_bytes.get());
}

std::string_view input_names_in(const Block& block) {
  return {block.input_names.items, block.counters[0].input_bytes.get()};
}

}  // namespace

OperatorId OperatorTable::add(const OperatorDescription& description) {
  std::string text;
  append_field(text, description.name);
  append_field(text, description.op_type);
  append_field(text, description.placement);
  for (const std::string& source : description.sources) append_field(text, source);

  const int64_t number = description.namesake ? description.namesake : description.index;
  const uint64_t key =
      hash_of(text + std::to_string(number) + ' ' + std::to_string(description.parent) + ' ' +
              std::to_string(description.graph));
  const auto index = static_cast<uint64_t>(description.index);
  if (const auto known = ids_.find(key); known != ids_.end()) {
    entries_[known->second].index = index;
    return known->second;
  }
  const uint64_t parent = description.parent == kNoOperator ? kAbsent : description.parent;
  return append({key, parent, index, 0, std::move(text), {}, {}});
}

OperatorId OperatorTable::append(Entry entry) {
  if (entries_.size() == entries_.capacity()) entries_.reserve(2 * entries_.size() + 1);
  const auto op = static_cast<OperatorId>(entries_.size());
  ids_.emplace(entry.key, op);
  entries_.push_back(std::move(entry));  // Cannot fail any more.
  return op;
}

void OperatorTable::remove_last() noexcept {
  ids_.erase(entries_.back().key);
  entries_.pop_back();
}

void OperatorTable::first_seen(OperatorId op, const std::vector<TensorDescription>& inputs,
                               const std::vector<Attribute>& attributes) {
  if (entries_[op].order != 0) return;
  entries_[op].order = ++seen_;
  entries_[op].inputs = text_of(inputs, attributes);
}

void OperatorTable::first_ended(OperatorId op, const std::vector<TensorDescription>& outputs) {
  if (entries_[op].outputs.empty()) entries_[op].outputs = text_of(outputs);
}

uint64_t OperatorTable::input_number(const std::string& name) {
  std::string field = name;
  std::replace(field.begin(), field.end(), kFieldSeparator, '?');
  field += kFieldSeparator;
  uint64_t number = 0;
  for (size_t at = 0; at < input_names_.size(); ++number) {
    if (input_names_.compare(at, field.size(), field) == 0) return number;
    at = std::min(input_names_.find(kFieldSeparator, at), input_names_.size()) + 1;
  }
  input_names_ += field;
  return number;
}

uint64_t OperatorTable::text_bytes() const {
  uint64_t bytes = 0;
  for (const Entry& entry : entries_) {
    bytes += entry.description.size() + entry.inputs.size() + entry.outputs.size();
  }
  return bytes;
}

uint64_t OperatorTable::hash() const {
  uint64_t hash = 0;
  for (const Entry& entry : entries_) hash = hash * 31 + entry.key;
  return hash;
}

bool OperatorTable::can_adopt(const Block& block) const {
  const uint64_t theirs = block.counters[0].operators.get();
  uint64_t text_needed = block.counters[0].text_bytes.get();
  for (uint64_t op = 0; op < size(); ++op) {
    if (op < theirs && block.operators[op].key.get() != entries_[op].key) return false;
    if (op >= theirs) text_needed += entries_[op].description.size();
    if (op >= theirs || !block.operators[op].order.get()) text_needed += entries_[op].inputs.size();
    if (op >= theirs || !block.operators[op].outputs_bytes.get()) {
      text_needed += entries_[op].outputs.size();
    }
  }
  const std::string_view names = input_names_in(block);
  const size_t common = std::min(names.size(), input_names_.size());
  return size() <= block.operators.size && text_needed <= block.text.size &&
         input_names_.size() <= block.input_names.size &&
         input_names_.compare(0, common, names, 0, common) == 0;
}

void OperatorTable::adopt(const Block& block) {
  seen_in_block_ = 0;
  for (uint64_t op = 0; op < block.counters[0].operators.get(); ++op) {
    const OperatorRecord& record = block.operators[op];
    seen_in_block_ = std::max<uint64_t>(seen_in_block_, record.order.get());
    if (op < size()) continue;
    append({record.key.get(),
            record.parent.get(),
            record.index.get(),
            0,
            {&block.text[record.description_at.get()], record.description_bytes.get()},
            {},
            {}});
  }
  if (input_names_in(block).size() > input_names_.size()) input_names_ = input_names_in(block);
}

bool OperatorTable::write(const Block& block, OperatorId op) noexcept {
  if (op >= block.operators.size) return false;
  const Entry& entry = entries_[op];
  OperatorRecord& record = block.operators[op];
  if (Cell& count = block.counters[0].operators; op >= count.get()) {
    if (!store(block, entry.description, record.description_at, record.description_bytes))
      return false;
    record.key.set(entry.key);
    record.parent.set(entry.parent);
    record.index.set(entry.index);
    count.publish(op + 1);  // Releases the record and its description.
  }
  if (entry.order && !record.order.get()) {
    const bool has_room = store(block, entry.inputs, record.inputs_at, record.inputs_bytes);
    // After the operators that earlier sessions saw. This releases the inputs.
    record.order.publish(seen_in_block_ + entry.order);
    if (!has_room) return false;
  }
  // The outputs must be of the same call as the inputs, which an earlier session may have written.
  const bool lacks_outputs = !entry.outputs.empty() && !record.outputs_bytes.get() &&
                             inputs_in(block, record) == entry.inputs;
  return !lacks_outputs || store(block, entry.outputs, record.outputs_at, record.outputs_bytes);
}

bool OperatorTable::write_input_names(const Block& block) const noexcept {
  if (input_names_.size() > block.input_names.size) return false;
  const size_t known = input_names_in(block).size();
  input_names_.copy(&block.input_names[known], input_names_.size() - known, known);
  block.counters[0].input_bytes.publish(input_names_.size());  // Releases the names.
  return true;
}

bool OperatorTable::write_all(const Block& block) noexcept {
  for (OperatorId op = 0; op < size(); ++op) {
    if (!write(block, op)) return false;
  }
  return write_input_names(block);
}

void OperatorTable::describe(std::map<std::string, std::vector<int64_t>>& columns,
                             std::string& text) const {
  auto &index = columns["operator.index"], &order = columns["operator.order"];
  for (size_t op = 0; op < index.size(); ++op) {
    index[op] = entries_[op].index;
    order[op] = entries_[op].order;
  }
  text.clear();
  for (const auto& [name, part] : {std::pair("operator.description", &Entry::description),
                                   std::pair("operator.inputs", &Entry::inputs),
                                   std::pair("operator.outputs", &Entry::outputs)}) {
    auto &at = columns[name + std::string("_at")], &bytes = columns[name + std::string("_bytes")];
    for (size_t op = 0; op < index.size(); ++op) {
      at[op] = text.size();
      bytes[op] = (entries_[op].*part).size();
      text += entries_[op].*part;
    }
  }
}

}  // namespace opscope
