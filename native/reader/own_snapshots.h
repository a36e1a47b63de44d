// Takes snapshots of a session in this process. They leave out the other sessions of its blocks.
#pragma once

#include <algorithm>
#include <vector>

#include "reader/snapshot.h"
#include "recorder/recorder.h"

namespace opscope {

// Returns a snapshot for each of Recorder::parts. `since` leaves out the ring's runs whose ids are
// at most that.
inline std::vector<Snapshot> own_snapshots(Recorder& recorder, uint64_t since = 0,
                                           bool status_only = false) {
  std::vector<Snapshot> snapshots;
  bool has_run = false;
  for (const auto& [writer, runs] : recorder.parts()) {
    const Request request{writer->first_position() + since, status_only, {}, &writer->baseline()};
    Snapshot& snapshot = snapshots.emplace_back(
        take_snapshot(writer->block().data(), writer->block().size(), request));
    since -= std::min(since, runs);
    recorder.describe(snapshot.columns, snapshot.texts);
    snapshot.texts["fault"] = recorder.fault() ? recorder.fault() : "";
    // The first run may have ended after the snapshot was taken.
    has_run = has_run || snapshot.columns["lifetime.count"][kRunSeries] > 0;
    if (!has_run) snapshot.columns["counters.first_run_ns"] = {-1};
  }
  return snapshots;
}

}  // namespace opscope
