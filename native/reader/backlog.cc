#include "reader/backlog.h"

#include <algorithm>

#include "reader/block_view.h"

namespace opscope {

Backlog backlog_in(const std::byte* block, size_t size, uint64_t since) {
  const BlockView view(block, size);
  const uint64_t written = view.required("totals.count").acquire(kRunSeries);
  if (written <= since) return {};
  const uint64_t runs = written - since, capacity = view.array("run.id").size();
  if (runs >= capacity || since < view.counter("oldest_run").get(0)) return {runs, 1};

  // The ring is full when its records, its events or its details are.
  double share = static_cast<double>(runs) / static_cast<double>(capacity);
  const char* const events = view.version() < 3 ? "event.operator" : "event.first";
  for (const auto& [positions, items] :
       {std::pair("run.events_at", events), std::pair("run.details_at", "details")}) {
    const ArrayView at = view.array(positions);
    const uint64_t used = at.get((written - 1) % capacity) - at.get(since % capacity);
    if (const uint64_t room = view.array(items).size()) {
      share = std::max(share, static_cast<double>(used) / static_cast<double>(room));
    }
  }
  return {runs, std::min(share, 1.0)};
}

}  // namespace opscope
