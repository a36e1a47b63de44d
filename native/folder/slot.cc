#include "folder/slot.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "folder/packing.h"
#include "reader/snapshot.h"
#include "recorder/upkeep.h"

namespace opscope::folder {
namespace {

constexpr size_t kMaxNameBytes = 40;

std::string hex_of(uint64_t number) {
  char text[17];
  std::snprintf(text, sizeof text, "%016llx", static_cast<unsigned long long>(number));
  return text;
}

// A file that readers do not see until it is complete. It is deleted unless it gets that far.
class NewFile {
 public:
  explicit NewFile(const std::string& target)
      : target_(target),
        path_(target.substr(0, target.rfind('.') + 1) + random_name() +
              std::string(kUnfinishedEnd)) {
    try {
      file = create_locked(path_);
    } catch (...) {
      unlink(path_.c_str());
      throw;
    }
  }
  ~NewFile() {
    if (!path_.empty()) unlink(path_.c_str());
  }

  Pages map(uint64_t bytes) const {
    reserve(file.descriptor, bytes);
    return {file.descriptor.get(), bytes};
  }

  void give_to(const Tenant& tenant, std::unique_ptr<Block> block) {
    tenant.move_in(std::move(block), lease_of(std::move(file), target_));
    publish();
  }

  void publish() {
    checked(rename(path_.c_str(), target_.c_str()));
    path_.clear();
  }

  LockedFile file;

 private:
  const std::string target_;
  std::string path_;
};

// Copies into zeroed memory, and leaves alone the pages that would stay zero.
void copy_sparsely(const Block& from, const Pages& to) {
  static const std::byte zeroes[kPageBytes] = {};
  for (size_t at = 0; at < from.size(); at += kPageBytes) {
    if (std::memcmp(from.data() + at, zeroes, kPageBytes) == 0) continue;
    std::memcpy(to.data() + at, from.data() + at, kPageBytes);
  }
}

}  // namespace

std::string file_name_of(const std::string& model_name) {
  std::string name;
  bool follows_other = false;
  for (const char byte : model_name) {
    const bool is_safe = (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') ||
                         (byte >= '0' && byte <= '9') || byte == '-' || byte == '_';
    if (is_safe || !follows_other) name += is_safe ? byte : '_';
    follows_other = !is_safe;
    if (name.size() == kMaxNameBytes) break;
  }
  return name.empty() ? "_" : name;
}

std::string slot_prefix(const Tenant& tenant) {
  return file_name_of(tenant.model_name) + '.' + hex_of(tenant.key) + '.';
}

std::string random_name() { return hex_of(random_bits()); }

void create_slot(const std::string& folder, const Tenant& tenant, const BlockSizes& sizes) {
  NewFile file(folder + '/' + slot_prefix(tenant) + random_name() + std::string(kSlotEnd));
  file.give_to(tenant, Block::create(sizes, file.map(Block::bytes_for(sizes))));
}

std::optional<FreeSlot> FreeSlot::open(const std::string& path, uint64_t most_bytes) try {
  std::optional<LockedFile> file = lock_existing(path);
  const uint64_t bytes = file ? file->status.st_size : 0;
  if (bytes == 0 || bytes > most_bytes) return std::nullopt;
  // A tool that copied the file may have left holes in it.
  if (static_cast<uint64_t>(file->status.st_blocks) * 512 < bytes) reserve(file->descriptor, bytes);
  Pages pages(file->descriptor.get(), bytes);
  const bool packed = is_packed(pages.data(), bytes);
  std::unique_ptr<Block> block =
      Block::open(packed ? unpack(pages.data(), bytes) : std::move(pages));
  if (!block || block->size() > most_bytes) return std::nullopt;
  // Runs that were added to a damaged file could never be read.
  take_snapshot(block->data(), block->size(), {0, true, block->counters[0].session.get()});
  return FreeSlot(std::move(*file), std::move(block), packed);
} catch (const std::exception&) {
  return std::nullopt;
}

// A session with a fragile lease may still be alive. It looks at `is_taken` before each commit, and
// this leaves it time to finish one. It keeps the old file, so it can never damage the new one.
void stop_last_session(const Block& block) {
  if (!block.counters[0].may_lose_lock.get()) return;
  block.counters[0].is_taken.announce(1);
  usleep(500);
}

void FreeSlot::give_to(const Tenant& tenant) {
  const std::string path = file_.path;
  if (!needs_new_file()) return tenant.move_in(std::move(block_), lease_of(std::move(file_), path));
  NewFile copy(path);
  Pages pages = copy.map(block_->size());
  stop_last_session(*block_);
  copy_sparsely(*block_, pages);
  std::unique_ptr<Block> block = Block::open(std::move(pages));
  if (!block) throw DamagedBlock("another process is still writing to its file");
  copy.give_to(tenant, std::move(block));
}

uint64_t FreeSlot::retire(uint64_t most_bytes) {
  stop_last_session(*block_);
  // The file stays as it is until the packed one replaces it.
  Pages pages(block_->size());
  copy_sparsely(*block_, pages);
  const std::unique_ptr<Block> block = Block::open(std::move(pages));
  if (!block) throw DamagedBlock("another process is still writing to its file");
  give_up_ring_and_history(*block);
  const std::string packed = pack(block->data(), block->size());
  if (packed.size() > most_bytes) throw std::length_error("the packed file is too large");
  NewFile file(file_.path);
  write_all(file.file.descriptor, packed.data(), packed.size());
  file.publish();
  return packed.size();
}

}  // namespace opscope::folder
