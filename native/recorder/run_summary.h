// What a trace's span says about a run that has just ended. Recorder::end fills it in while the run
// is still at hand, because reading the run back from the block would cost far more than a span.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "recorder/run.h"

namespace opscope {

// The few operators with the largest times, largest first. kNoOperator stands for the time outside
// the operators.
struct Ranking {
  struct Entry {
    OperatorId op;
    int64_t ns;
  };
  static constexpr size_t kMost = 5;

  // Ignores a time that is not positive.
  void offer(OperatorId op, int64_t ns);
  // As in "conv 1.250 ms, relu 0.031 ms". `labels` has each operator's name, by its id.
  std::string text(const std::vector<std::string>& labels, const char* sign) const;

  std::array<Entry, kMost> entries;
  size_t size = 0;
};

struct RunSummary {
  // The session's id in hex, a slash, and the run's id.
  std::string name() const;
  // As in "tokens [1, 128], mask [1, 128]". `names` has each input's name, by its number.
  std::string shapes_text(const std::map<uint64_t, std::string>& names) const;

  uint64_t id = 0;  // 0 if the run was not recorded. Nothing else is set then.
  uint64_t session = 0, started_at_ns = 0, duration_ns = 0;
  uint64_t cpu_ns = kAbsent, usual_ns = kAbsent;
  uint64_t operators = 0;  // Every id in the two rankings is below this.
  bool is_slow = false, is_launch_only = false;
  std::string tag;
  std::vector<uint64_t> shapes;  // As in a run's details; see RunRecord.
  Ranking costliest;             // By own time. It is empty if the operators were not timed.
  // By how much longer they took than in a usual run. It is empty unless the run is slow, and the
  // ring holds a usual run to compare with.
  Ranking slower;
};

// Only one thread at a time may use a Summarizer.
class Summarizer {
 public:
  // `record` is the run's record in the block's ring. `usual` is null or another record there.
  // Throws std::bad_alloc.
  void summarize(const Block& block, const Run& run, const RunRecord& record,
                 const RunRecord* usual, RunSummary& summary);

 private:
  void add(const Block& block, OperatorId op, int64_t ns);

  // The own time in each series. That of the run's series is the time outside the operators.
  std::vector<int64_t> own_ns_;
};

}  // namespace opscope
