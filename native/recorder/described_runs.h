// The first timed run of each shape class is a described run: the hook notes the tensors of each
// operator. From those, a reader works out the run's work and its live bytes.
//
// A runtime may plan its memory after it has seen a shape once. So the next run with exactly the
// same shapes reads the size of the runtime's arena again. No other run pays anything.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "recorder/block.h"
#include "recorder/input_size.h"
#include "recorder/tensor_description.h"

namespace opscope {

// What a hook should note of a run, besides its times.
enum class Describing : uint8_t { kNothing, kArena, kCalls };

// Collects the description of one run. Its methods may throw std::bad_alloc.
//
// The text is a list of numbers, each in groups of 7 bits, low bits first. It starts with the
// number of the run's shape words, and those words. Each call follows in the order of the calls'
// ends: the operator, the number of its tensors, and for each tensor:
//   2 * position + 1 if it is written; its rank; each size + 1; its bytes + 1; its buffer.
// Tensors at the same address have the same buffer, counted from 1. A 0 always means "not known".
// Names, types and weights do not change between calls, so only the operator table has them.
class CallLog {
 public:
  explicit CallLog(const std::vector<uint64_t>& shape_words);

  // An operator in a loop is described by its first call.
  bool has(OperatorId op) const { return op < is_added_.size() && is_added_[op]; }
  void add(OperatorId op, const std::vector<TensorDescription>& tensors);
  const std::string& text() const { return text_; }

 private:
  void append(uint64_t number);

  std::string text_;
  std::vector<bool> is_added_;
  std::unordered_map<uintptr_t, uint64_t> buffers_;
};

// A session's described runs. Like the OperatorTable, they are private to the process, and are
// copied into each block that has none of their class. Only `wanted` may be called without the
// recorder's lock.
class DescribedRuns {
 public:
  Describing wanted(const InputSize& size) const {
    const uint64_t count = count_.acquire();
    for (uint64_t at = 0; at < count; ++at) {
      if (keys_[at].shape_class.get() != size.shape_class) continue;
      return keys_[at].awaited.get() == size.exact ? Describing::kArena : Describing::kNothing;
    }
    return count == keys_.size() ? Describing::kNothing : Describing::kCalls;
  }

  // `text` is empty if the run could not be described. Its class is then not tried again. Together,
  // the texts take no more memory than `block` has for them. Throws std::bad_alloc.
  void add(const InputSize& size, const std::string& text, uint64_t arena_bytes,
           const Block& block);
  // For the run that `wanted` has answered with kArena. `arena_bytes` may be kAbsent.
  void update_arena(const InputSize& size, uint64_t arena_bytes);

  // Writes what the block lacks and has room for.
  void write_to(const Block& block) const noexcept;
  // Replaces a snapshot's described runs with this session's.
  void describe(std::map<std::string, std::vector<int64_t>>& columns, std::string& text) const;

 private:
  // Relaxed, apart from `count_`: a run that sees an old `awaited` only reads the arena once more.
  struct Key {
    Cell shape_class, awaited;
  };
  struct Entry {
    InputSize size;
    std::string text;
    uint64_t arena_bytes;
  };

  Cell count_{};
  std::array<Key, kMaxClasses - 1> keys_{};
  std::vector<Entry> entries_;
  uint64_t text_bytes_ = 0;
};

}  // namespace opscope
