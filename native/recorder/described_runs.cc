#include "recorder/described_runs.h"

#include <algorithm>

namespace opscope {

CallLog::CallLog(const std::vector<uint64_t>& shape_words) {
  append(shape_words.size());
  for (const uint64_t word : shape_words) append(word);
}

void CallLog::append(uint64_t number) {
  for (; number >= 0x80; number >>= 7) text_ += static_cast<char>(number | 0x80);
  text_ += static_cast<char>(number);
}

void CallLog::add(OperatorId op, const std::vector<TensorDescription>& tensors) {
  if (op == kNoOperator || has(op)) return;
  if (op >= is_added_.size()) is_added_.resize(op + 1);
  is_added_[op] = true;
  append(op);
  append(std::count_if(tensors.begin(), tensors.end(),
                       [](const TensorDescription& each) { return !each.is_weight(); }));
  for (const TensorDescription& tensor : tensors) {
    if (tensor.is_weight()) continue;
    append(2 * tensor.position + tensor.is_written());
    append(tensor.shape.size());
    for (const int64_t size : tensor.shape) append(size < 0 ? 0 : size + 1);
    append(tensor.bytes + 1);
    append(tensor.address ? buffers_.try_emplace(tensor.address, buffers_.size() + 1).first->second
                          : 0);
  }
}

void DescribedRuns::add(const InputSize& size, const std::string& text, uint64_t arena_bytes,
                        const Block& block) {
  if (wanted(size) != Describing::kCalls) return;  // Two runs of the class were in flight at once.
  const bool is_kept = !text.empty() && text_bytes_ + text.size() <= block.described_text.size;
  Key& key = keys_[count_.get()];
  key.shape_class.set(size.shape_class);
  key.awaited.set(is_kept && arena_bytes != kAbsent ? size.exact : ~size.exact);
  count_.publish(count_.get() + 1);  // Releases the key.
  if (!is_kept) return;
  entries_.push_back({size, text, arena_bytes});
  text_bytes_ += text.size();
}

void DescribedRuns::update_arena(const InputSize& size, uint64_t arena_bytes) {
  for (Key& key : keys_) {
    if (key.awaited.get() == size.exact) key.awaited.set(~size.exact);
  }
  for (Entry& entry : entries_) {
    if (entry.size.exact != size.exact || arena_bytes == kAbsent) continue;
    entry.arena_bytes = std::max(entry.arena_bytes, arena_bytes);
  }
}

void DescribedRuns::write_to(const Block& block) const noexcept {
  Cell& count = block.counters[0].described;
  for (const Entry& entry : entries_) {
    uint64_t number = 0, used = 0;
    for (; number < count.get(); ++number) {
      if (block.described[number].shape_class.get() == entry.size.shape_class) break;
      used += block.described[number].bytes.get();
    }
    if (number == count.get()) {
      if (number == block.described.size || used + entry.text.size() > block.described_text.size)
        continue;
      DescribedRecord& record = block.described[number];
      entry.text.copy(&block.described_text[used], entry.text.size());
      record.shape_class.set(entry.size.shape_class);
      record.exact.set(entry.size.exact);
      record.bytes.set(entry.text.size());
      record.arena_bytes.set(entry.arena_bytes);
      count.publish(number + 1);  // Releases the record and its text.
    } else if (block.described[number].exact.get() == entry.size.exact &&
               entry.arena_bytes != kAbsent) {
      Cell& stored = block.described[number].arena_bytes;
      if (stored.get() == kAbsent || stored.get() < entry.arena_bytes)
        stored.set(entry.arena_bytes);
    }
  }
}

void DescribedRuns::describe(std::map<std::string, std::vector<int64_t>>& columns,
                             std::string& text) const {
  auto &bytes = columns["described.bytes"], &arena_bytes = columns["described.arena_bytes"];
  bytes.clear();
  arena_bytes.clear();
  text.clear();
  for (const Entry& entry : entries_) {
    bytes.push_back(entry.text.size());
    arena_bytes.push_back(entry.arena_bytes);
    text += entry.text;
  }
}

}  // namespace opscope
