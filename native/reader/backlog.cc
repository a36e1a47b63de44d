#include "reader/backlog.h"

#include <algorithm>

#include "recorder/block.h"

namespace opscope {

uint64_t reach_of_details(const BlockView& block) {
  // The margin is for the newest run, and for the one that is being written after it.
  const uint64_t words = block.array("details").size(), margin = 2 * kMaxDetailWords;
  return block.version() >= 3 && words >= 2 * margin ? words - margin : 0;
}

Backlog backlog_in(const std::byte* block, size_t size, uint64_t since) {
  const BlockView view(block, size);
  const uint64_t written = view.required("totals.count").acquire(kRunSeries);
  if (written <= since) return {};
  const uint64_t runs = written - since, capacity = view.array("run.id").size();
  if (runs >= capacity) return {runs, 1};

  double share = static_cast<double>(runs) / static_cast<double>(capacity);
  const auto limit_by = [&](const char* positions, uint64_t room) {
    const ArrayView at = view.array(positions);
    const uint64_t used = at.get((written - 1) % capacity) - at.get(since % capacity);
    if (room) share = std::max(share, static_cast<double>(used) / static_cast<double>(room));
  };
  if (const uint64_t reach = reach_of_details(view)) {
    limit_by("run.details_at", reach);
  } else {
    limit_by("run.details_at", view.array("details").size());
    limit_by("run.events_at",
             view.array(view.version() < 3 ? "event.operator" : "event.first").size());
  }
  return {runs, std::min(share, 1.0)};
}

}  // namespace opscope
