// Counts what a folder's slots take, and makes room among them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "recorder/sizes.h"

namespace opscope::folder {

// The subfolder that has the folders of workers that dropped their privileges; see folder.cc.
constexpr const char* kWorkers = "/.workers";

// The folder itself, and then the folders of those workers.
std::vector<std::string> places_in(const std::string& folder);

class Budget {
 public:
  // `limit` is 0 for the default. `unseen_bytes` are taken by slots that this process cannot list.
  // This also deletes the unfinished files of processes that were killed.
  Budget(const std::string& folder, uint64_t limit, uint64_t unseen_bytes);

  uint64_t used() const { return used_; }
  // The room for a new slot, under the budget, the free space and the limit on a file's size.
  Room room() const;
  // The room for a file that replaces one of the same size, and so takes nothing of the budget.
  uint64_t room_for_a_copy() const { return std::min(free_ / 2, largest_file_); }
  // While there is little room for a slot that wants this much, retires the slots that have been
  // unused the longest.
  void make_room(uint64_t wanted_bytes, uint64_t least_bytes);
  // Says why a slot of this size has no room.
  std::string shortage(uint64_t bytes) const;

 private:
  uint64_t left() const { return limit_ - std::min(used_, limit_); }

  uint64_t limit_, used_, free_ = ~uint64_t{0}, largest_file_ = ~uint64_t{0};
  std::vector<std::string> unpacked_;  // The paths of this user's slots that are not retired.
};

}  // namespace opscope::folder
