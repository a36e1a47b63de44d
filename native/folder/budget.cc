#include "folder/budget.h"

#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>

#include "folder/slot.h"
#include "recorder/text.h"

namespace opscope::folder {
namespace {

constexpr uint64_t kMaxDefaultLimit = uint64_t{1} << 30;

uint64_t in_pages(uint64_t bytes) { return (bytes + kPageBytes - 1) / kPageBytes * kPageBytes; }

// The files of opscope 0.2.0 have a single dot in their names. They do not count.
bool is_ours(std::string_view name, std::string_view end) {
  return ends_with(name, end) && name.find('.') < name.size() - end.size();
}

std::string in_kib(uint64_t bytes) { return std::to_string(bytes / 1024) + " KiB"; }

}  // namespace

std::vector<std::string> places_in(const std::string& folder) {
  std::vector<std::string> places{folder};
  for (const std::string& name : names_in(folder + kWorkers)) {
    places.push_back(folder + kWorkers + '/' + name);
  }
  return places;
}

Budget::Budget(const std::string& folder, uint64_t limit, uint64_t unseen_bytes)
    : limit_(limit), used_(unseen_bytes) {
  for (const std::string& place : places_in(folder)) {
    for (const std::string& name : names_in(place)) {
      const std::string path = place + '/' + name;
      const bool is_slot = is_ours(name, kSlotEnd);
      if (!is_slot && !is_ours(name, kUnfinishedEnd)) continue;
      if (!is_slot && lock_existing(path)) unlink(path.c_str());
      struct stat status;
      if (lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
      used_ += in_pages(status.st_size);
      if (is_slot && status.st_uid == geteuid() && status.st_size % kPageBytes == 0)
        unpacked_.push_back(path);
    }
  }
  struct statvfs system;
  checked(statvfs(folder.c_str(), &system));
  const uint64_t capacity = uint64_t{system.f_blocks} * system.f_frsize;  // 0 if it has no limit.
  if (capacity) free_ = uint64_t{system.f_bavail} * system.f_frsize;
  if (!limit_) limit_ = capacity ? std::min(capacity / 4, kMaxDefaultLimit) : kMaxDefaultLimit;
  // Going past this limit would kill the process with SIGXFSZ.
  if (rlimit file_size; getrlimit(RLIMIT_FSIZE, &file_size) == 0)
    largest_file_ = file_size.rlim_cur;
}

// Each slot leaves most of the room to the later ones, and half of the free space to the
// application.
Room Budget::room() const {
  return {std::min(left(), free_) / 8, std::min({left(), free_ / 2, largest_file_})};
}

void Budget::make_room(uint64_t wanted_bytes, uint64_t least_bytes) {
  const auto is_short = [&] {
    return (room().share < wanted_bytes && std::min(left(), free_) < limit_ / 2) ||
           (room().most < least_bytes && least_bytes <= std::min(limit_, largest_file_));
  };
  if (!is_short()) return;
  std::vector<std::pair<uint64_t, std::string>> unused;
  for (const std::string& path : unpacked_) {
    if (const auto slot = FreeSlot::open(path))
      unused.emplace_back(slot->block().counters[0].used_at_ns.get(), path);
  }
  std::sort(unused.begin(), unused.end());
  for (auto next = unused.begin(); next != unused.end() && is_short(); ++next) {
    std::optional<FreeSlot> slot = FreeSlot::open(next->second);
    if (!slot || slot->is_retired()) continue;
    try {
      const uint64_t before = slot->block().size();
      const uint64_t freed = before - std::min(in_pages(slot->retire(largest_file_)), before);
      used_ -= std::min(freed, used_);
      free_ = std::max(free_, free_ + freed);
    } catch (const std::exception&) {
      // The slot stays as it was.
    }
  }
}

std::string Budget::shortage(uint64_t bytes) const {
  const std::string need = "it needs at least " + in_kib(bytes) + ", and ";
  if (bytes > largest_file_)
    return need + "this process may not make files of over " + in_kib(largest_file_);
  if (bytes > left())
    return need + in_kib(left()) + " are left of the " + in_kib(limit_) +
           " that folder_bytes allows";
  return need + "only " + in_kib(free_) + " are free there, of which opscope takes half at most";
}

}  // namespace opscope::folder
