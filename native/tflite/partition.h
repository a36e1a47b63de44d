// Times the operators inside one XNNPACK partition. A partition is a group of the model's nodes
// that TFLite runs as a single delegate node.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "recorder/recorder.h"
#include "tflite/attribution.h"
#include "tflite/graph.h"
#include "tflite/xnnpack_values.h"

namespace opscope::tflite {

class Partition {
 public:
  // Learns the partition's operators from one of the application's own calls, so no extra run is
  // needed. If the timestamps that `layout` leads to reproduce that call's reports, later calls are
  // timed from the timestamps. Otherwise they are timed from XNNPACK's reports.
  Partition(Graph& graph, const Graph::Entry& entry, const ObservedCall& call,
            const std::optional<XnnpackLayout>& layout);

  bool reads_timestamps() const { return layout_.has_value(); }

  // Adds the operators to the operator table as children of `partition`, and returns their ids.
  // Returns an empty list if there is no room for all of them. Call this right after a call.
  std::vector<OperatorId> enter(Recorder& recorder, OperatorId partition) const noexcept;

  // Adds the operators' latest calls to a described run, or forgoes the description if their
  // tensors are not certain. Returns the bytes of XNNPACK's workspace, or kAbsent. Throws
  // std::exception.
  uint64_t describe(Run& run, const std::vector<OperatorId>& ids) const;

  // Turns XNNPACK's timestamps on or off, so that XNNPACK reads no clock in a call that is not
  // timed.
  void want_timestamps(bool wanted);

  // These two add the operators' events to `run`. Call one of them right after a call of the
  // partition that lasted from `start` to `end`. `end_ns` is CLOCK_MONOTONIC at `end`.
  void add_timestamps(Run& run, const std::vector<OperatorId>& ids, Ticks start, Ticks end,
                      int64_t end_ns) noexcept;
  void add_reports(Run& run, const std::vector<OperatorId>& ids, Ticks start, Ticks end,
                   const std::vector<uint64_t>& microseconds) const noexcept;

 private:
  // Consecutive XNNPACK operators that are recorded as one operator.
  struct Group {
    size_t end;  // The index after the group's last report.
    InnerOperator last;
  };

  bool is_same_runtime() const noexcept;
  std::optional<Values> read_values() const;

  std::optional<XnnpackLayout> layout_;
  Address kernel_, runtime_ = 0, records_ = 0, record_count_ = 0;
  int64_t last_start_ns_ = -1;
  std::vector<Group> groups_;

  // A timed call uses none of the rest.
  Graph& graph_;
  const Node& node_;
  std::vector<OperatorDescription> descriptions_;  // One for each group.
  Attribution sources_;                            // One list for each group.
  ValueIds value_ids_;
};

}  // namespace opscope::tflite
