// The reader's view of a block. It finds arrays by their names in the block's header. It checks the
// bounds of every access, because the block may come from a damaged file.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>

#include "reader/damaged_block.h"
#include "recorder/layout.h"

namespace opscope {

template <class T>
class ArrayView {
 public:
  ArrayView(const std::byte* first, const ArrayEntry& entry)
      : first_(first), stride_(entry.stride_bytes), size_(entry.count) {}

  uint64_t size() const { return size_; }

  const T& operator[](uint64_t index) const {
    if (index >= size_) throw DamagedBlock("the recording points outside one of its arrays");
    return *reinterpret_cast<const T*>(first_ + index * stride_);
  }

  // Calls `visit` on `count` items of a circular buffer, starting at `position`.
  template <class Visit>
  void for_each_wrapped(uint64_t position, uint64_t count, Visit visit) const {
    if (count > size_) throw DamagedBlock("the recording claims more than its ring holds");
    for (uint64_t at = position % size_; count > 0; --count) {
      visit(*reinterpret_cast<const T*>(first_ + at * stride_));
      if (++at == size_) at = 0;
    }
  }

 private:
  const std::byte* first_;
  uint64_t stride_, size_;
};

// The constructor and the look-ups throw DamagedBlock if the bytes are not a valid block.
class BlockView {
 public:
  BlockView(const std::byte* data, size_t size) : data_(data), size_(size) {
    if (size < sizeof(Header) || std::memcmp(header().magic, kMagic, sizeof kMagic) != 0 ||
        header().array_count > kMaxArrays) {
      throw DamagedBlock("this is not a recording");
    }
    if (version() == 0 || version() > kBlockVersion) {
      throw DamagedBlock("the recording is of format " + std::to_string(version()) +
                         ", which needs a newer opscope");
    }
  }

  uint64_t version() const { return header().version; }

  template <class T = Cell>
  ArrayView<T> array(const std::string& name) const {
    for (uint64_t i = 0; i < header().array_count; ++i) {
      const ArrayEntry entry = header().arrays[i];
      if (std::strncmp(entry.name, name.c_str(), sizeof entry.name) != 0) continue;
      const bool sound = entry.item_bytes == sizeof(T) && entry.count > 0 &&
                         entry.stride_bytes >= sizeof(T) &&
                         (entry.offset | entry.stride_bytes) % alignof(T) == 0 &&
                         entry.offset <= size_ - sizeof(T) &&
                         entry.count - 1 <= (size_ - sizeof(T) - entry.offset) / entry.stride_bytes;
      if (!sound) break;
      return {data_ + entry.offset, entry};
    }
    throw DamagedBlock("the recording has no sound array named " + name);
  }

  const Cell& counter(const std::string& name) const { return array("counters." + name)[0]; }

 private:
  const Header& header() const { return *reinterpret_cast<const Header*>(data_); }

  const std::byte* data_;
  size_t size_;
};

}  // namespace opscope
