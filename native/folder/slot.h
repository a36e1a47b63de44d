// What can be done with one slot: create it, take it over, or retire it. A slot keeps its name for
// good. Whatever rewrites it makes a new file and renames that over the old one, so a reader always
// finds its counts exactly once.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "folder/lease.h"
#include "recorder/storage.h"

namespace opscope::folder {

// The ends of file names. A slot is named MODEL.KEY.RANDOM.opscope.
constexpr std::string_view kSlotEnd = ".opscope", kUnfinishedEnd = ".opscope-new",
                           kMissingEnd = ".opscope-missing";

// The model's name, in characters that are safe in a file's name. It has no dot.
std::string file_name_of(const std::string& model_name);
// What the names of the tenant's slots start with.
std::string slot_prefix(const Tenant& tenant);
std::string random_name();

void create_slot(const std::string& folder, const Tenant& tenant, const BlockSizes& sizes);

// A slot that nobody else holds. It stays locked for as long as this object lives.
class FreeSlot {
 public:
  // Returns nothing unless the file is this user's, is sound, and is of this build's format. A
  // file of more than `most_bytes` is not even mapped.
  static std::optional<FreeSlot> open(const std::string& path, uint64_t most_bytes = kAbsent);

  const Block& block() const { return *block_; }
  bool is_retired() const { return is_packed_; }
  // Whether `give_to` needs room for a new file.
  bool needs_new_file() const { return is_packed_ || block_->counters[0].may_lose_lock.get(); }

  // After either of these, the object must not be used again.
  void give_to(const Tenant& tenant);
  // Packs the slot without its ring and history, and returns its new size. It throws if that would
  // be more than `most_bytes`.
  uint64_t retire(uint64_t most_bytes);

 private:
  FreeSlot(LockedFile file, std::unique_ptr<Block> block, bool is_packed)
      : file_(std::move(file)), block_(std::move(block)), is_packed_(is_packed) {}

  LockedFile file_;
  std::unique_ptr<Block> block_;
  bool is_packed_;
};

// Makes sure that a session which has lost its lock writes to this block no more.
void stop_last_session(const Block& block);

}  // namespace opscope::folder
