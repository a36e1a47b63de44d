// The operators inside one of XNNPACK's partitions, and their times in each call of it.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "recorder/recorder.h"
#include "tflite/graph.h"
#include "tflite/xnnpack_layout.h"

namespace opscope::tflite {

class Partition {
 public:
  // From a call that the application made anyway. With a layout that reproduces that call's
  // reports, later calls are timed from XNNPACK's timestamps, and otherwise from its reports.
  Partition(const Graph& graph, const Graph::Entry& entry, const ObservedCall& call,
            const std::optional<XnnpackLayout>& layout);

  bool reads_timestamps() const { return layout_.has_value(); }

  // Enters the operators in the table, under the partition's own, and gives their ids. It gives
  // none if there is no room.
  std::vector<OperatorId> enter(Recorder& recorder, OperatorId partition) const noexcept;

  // Spares XNNPACK its clock in a call that is not to be timed.
  void want_timestamps(bool wanted);

  // Right after a call that took from `start` to `end`. `end_ns` is CLOCK_MONOTONIC at `end`.
  void add_timestamps(Run& run, const std::vector<OperatorId>& ids, Ticks start, Ticks end,
                      int64_t end_ns) noexcept;
  void add_reports(Run& run, const std::vector<OperatorId>& ids, Ticks start, Ticks end,
                   const std::vector<uint64_t>& microseconds) const noexcept;

 private:
  // Consecutive operators of XNNPACK's that are one of ours.
  struct Group {
    size_t end;  // Past its last report.
    InnerOperator last;
  };
  struct Described {
    OperatorDescription description;
    std::vector<InputDescription> inputs;
  };

  bool is_same_runtime() const noexcept;

  std::optional<XnnpackLayout> layout_;
  Address kernel_, runtime_ = 0, records_ = 0, record_count_ = 0;
  int64_t last_start_ns_ = -1;
  std::vector<Group> groups_;
  std::vector<Described> described_;
};

}  // namespace opscope::tflite
