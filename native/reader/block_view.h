// The reader's view of a block. It finds arrays by their names in the block's header. It checks the
// bounds of every access, because the block may come from a damaged file.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "reader/damaged_block.h"
#include "recorder/layout.h"

namespace opscope {

// An array of unsigned numbers of any width. If the block lacks the array, its size is 0, and it
// has the same default value at every index.
class ArrayView {
 public:
  explicit ArrayView(uint64_t if_missing) : if_missing_(if_missing) {}
  ArrayView(const std::byte* first, const ArrayEntry& entry)
      : first_(first), width_(entry.item_bytes), stride_(entry.stride_bytes), size_(entry.count) {}

  uint64_t size() const { return size_; }

  uint64_t get(uint64_t index) const { return load<std::memory_order_relaxed>(checked(index)); }
  // See BasicCell for these two.
  uint64_t acquire(uint64_t index = 0) const {
    return load<std::memory_order_acquire>(checked(index));
  }
  uint64_t recheck(uint64_t index = 0) const {
    std::atomic_thread_fence(std::memory_order_acquire);
    return get(index);
  }

  // Calls `visit` on `count` items of a circular buffer, starting at `position`.
  template <class Visit>
  void for_each_wrapped(uint64_t position, uint64_t count, Visit visit) const {
    if (size_ && count > size_) throw DamagedBlock("the recording claims more than its ring holds");
    for (uint64_t at = size_ ? position % size_ : 0; count > 0; --count) {
      visit(load<std::memory_order_relaxed>(at));
      if (++at == size_) at = 0;
    }
  }

  // Returns the items as a plain array, which must have at least `count` of this type.
  template <class T>
  T* items(uint64_t count) const {
    if (width_ != sizeof(T) || stride_ != sizeof(T) || count > size_) {
      throw DamagedBlock("the recording points outside one of its arrays");
    }
    return const_cast<T*>(reinterpret_cast<const T*>(first_));
  }

 private:
  uint64_t checked(uint64_t index) const {
    if (size_ && index >= size_)
      throw DamagedBlock("the recording points outside one of its arrays");
    return index;
  }

  template <std::memory_order order>
  uint64_t load(uint64_t index) const {
    const auto item = [&](auto* type) -> uint64_t {
      const auto& cell = *reinterpret_cast<decltype(type)>(first_ + index * stride_);
      return order == std::memory_order_acquire ? cell.acquire() : cell.get();
    };
    switch (width_) {
      case 8:
        return item(static_cast<const Cell*>(nullptr));
      case 4:
        return item(static_cast<const Cell32*>(nullptr));
      case 2:
        return item(static_cast<const Cell16*>(nullptr));
      case 1:
        return item(static_cast<const ByteCell*>(nullptr));
      default:
        return if_missing_;
    }
  }

  const std::byte* first_ = nullptr;
  uint64_t width_ = 0, stride_ = 0, size_ = 0, if_missing_ = 0;
};

// The constructor and the look-ups throw DamagedBlock if the bytes are not a valid block.
class BlockView {
 public:
  BlockView(const std::byte* data, size_t size) : data_(data), size_(size) {
    if (size < sizeof(Header) || std::memcmp(header().magic, kMagic, sizeof kMagic) != 0) {
      throw DamagedBlock("this is not a recording");
    }
    if (version() == 0 || version() > kBlockVersion) {
      throw DamagedBlock("the recording is of format " + std::to_string(version()) +
                         ", which needs a newer opscope");
    }
    array_count_ = header().array_count;
    if (array_count_ >
        std::min<uint64_t>((size - sizeof(Header)) / sizeof(ArrayEntry), kMaxArrays)) {
      throw DamagedBlock("this is not a recording");
    }
  }

  uint64_t version() const { return header().version; }

  ArrayView array(const std::string& name, uint64_t if_missing = 0) const {
    const auto* const entries = reinterpret_cast<const ArrayEntry*>(data_ + sizeof(Header));
    for (uint64_t i = 0; i < array_count_; ++i) {
      if (entries[i].name[0] != name[0] ||
          std::strncmp(entries[i].name, name.c_str(), sizeof entries[i].name) != 0) {
        continue;
      }
      const ArrayEntry entry = entries[i];
      if (entry.count == 0) break;
      const uint64_t width = entry.item_bytes;
      const bool is_sound =
          (width == 1 || width == 2 || width == 4 || width == 8) && entry.stride_bytes >= width &&
          (entry.offset | entry.stride_bytes) % width == 0 && entry.offset <= size_ - width &&
          entry.count - 1 <= (size_ - width - entry.offset) / entry.stride_bytes;
      if (!is_sound) throw DamagedBlock("the recording has no sound array named " + name);
      return {data_ + entry.offset, entry};
    }
    return ArrayView(if_missing);
  }

  // For the few arrays without which a block means nothing.
  ArrayView required(const std::string& name) const {
    const ArrayView found = array(name);
    if (!found.size()) throw DamagedBlock("the recording has no sound array named " + name);
    return found;
  }

  ArrayView counter(const std::string& name, uint64_t if_missing = 0) const {
    return array("counters." + name, if_missing);
  }

  // A piece of an array of bytes. It is empty if the block lacks the array.
  std::string text(const std::string& name, uint64_t at, uint64_t bytes) const {
    const ArrayView found = array(name);
    if (bytes == 0 || !found.size()) return {};
    if (at > found.size() || bytes > found.size() - at) {
      throw DamagedBlock("the recording points outside its text");
    }
    return {found.items<const char>(0) + at, bytes};
  }

 private:
  // Far more than any block has. It keeps the look-ups quick in a damaged file.
  static constexpr uint64_t kMaxArrays = 4096;

  const Header& header() const { return *reinterpret_cast<const Header*>(data_); }

  const std::byte* data_;
  size_t size_;
  uint64_t array_count_;
};

}  // namespace opscope
