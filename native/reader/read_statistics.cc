// Reads totals, histograms and the history.
#include <algorithm>
#include <chrono>
#include <iterator>
#include <optional>
#include <thread>
#include <utility>

#include "reader/reading.h"
#include "recorder/bucket_counts.h"
#include "recorder/histogram.h"

namespace opscope {
namespace {

// The writer keeps the sequence odd for microseconds. If the sequence keeps one odd value for this
// long, the writer has been stopped, and the reader no longer waits for it.
constexpr std::chrono::milliseconds kMaxChangeTime{200};

// A copy of an array of Totals. The constructor looks up the arrays in advance, because `copy` must
// be quick enough to fit between two commits.
class TotalsCopy {
 public:
  TotalsCopy(const BlockView& block, const std::string& name)
      : block_(block),
        name_(name),
        fields_{block.array(name + ".count"), block.array(name + ".total_ns"),
                block.array(name + ".inverted_min_ns"), block.array(name + ".max_ns"),
                block.array(name + ".octaves")} {}

  void copy(uint64_t first, uint64_t size) {
    if (size > fields_[0].size()) throw DamagedBlock("the recording claims too many operators");
    Column* const columns[] = {&count, &total_ns, &min_ns, &max_ns, &octaves};
    for (Column* column : columns) column->resize(size);
    for (uint64_t i = 0; i < size; ++i) {
      for (size_t field = 0; field < std::size(columns); ++field) {
        (*columns[field])[i] = fields_[field][first + i].get();
      }
      min_ns[i] = octaves[i] ? ~min_ns[i] : 0;
    }
  }

  // Undoes what an unfinished change had added, using the undo records in Totals.
  void undo(uint64_t change) {
    const auto changed_in = block_.array(name_ + ".changed_in");
    const auto counts = block_.array(name_ + ".count_before");
    const auto totals = block_.array(name_ + ".total_ns_before");
    for (uint64_t i = 0; i < count.size(); ++i) {
      if (changed_in[i].recheck() != change) continue;
      count[i] = counts[i].get();
      total_ns[i] = totals[i].get();
    }
  }

  void subtract_cleared() {
    const auto counts = block_.array("cleared." + name_ + ".count");
    const auto totals = block_.array("cleared." + name_ + ".total_ns");
    for (uint64_t i = 0; i < count.size(); ++i) {
      count[i] = count[i] - counts[i].get();
      total_ns[i] = total_ns[i] - totals[i].get();
    }
  }

  void forget() {
    for (Column* column : {&count, &total_ns, &min_ns, &max_ns, &octaves}) {
      column->assign(column->size(), 0);
    }
  }

  Column count, total_ns, min_ns, max_ns, octaves;

 private:
  const BlockView& block_;
  const std::string name_;
  const ArrayView<Cell> fields_[5];
};

struct Histograms {
  Histograms(Reading& reading, const std::string& from, const std::string& to)
      : cells(reading.block.array(from)),
        sizes(reading.column(to + ".size")),
        buckets(reading.column(to + ".bucket")),
        counts(reading.column(to + ".count")) {
    if (reading.block.version() > 1)
      low_bytes.emplace(reading.block.array<ByteCell>(from + ".low"));
  }

  void add(uint64_t series, uint64_t octaves) {
    const size_t before = buckets.size();
    for_each_bucket(octaves, [&](uint64_t bucket) {
      const uint64_t at = histogram_cell(series, bucket);
      if (const uint64_t count =
              low_bytes ? count_of(cells[at], (*low_bytes)[at]) : cells[at].get()) {
        buckets.push_back(bucket);
        counts.push_back(count);
      }
    });
    sizes.push_back(buckets.size() - before);
  }

  const ArrayView<Cell> cells;
  std::optional<ArrayView<ByteCell>> low_bytes;
  Column &sizes, &buckets, &counts;
};

// Appends the minimum, maximum and histogram of one of the side series.
class Distributions {
 public:
  Distributions(Reading& reading, const std::string& to)
      : totals_(reading.block, "side.totals"),
        histograms_(reading, "side.histograms", to + ".histogram"),
        mins_(reading.column(to + ".min_ns")),
        maxes_(reading.column(to + ".max_ns")) {}

  void add(uint64_t series) {
    totals_.copy(series, 1);
    mins_.push_back(totals_.min_ns[0]);
    maxes_.push_back(totals_.max_ns[0]);
    histograms_.add(series, totals_.octaves[0]);
  }

 private:
  TotalsCopy totals_;
  Histograms histograms_;
  Column &mins_, &maxes_;
};

// Copies the minutes at positions `first` up to `end`. A minute's values are the next minute's
// marks minus its own. The last minute has no next minute, so the snapshot's totals are used.
void copy_minutes(Reading& reading, uint64_t first, uint64_t end) {
  const BlockView& block = reading.block;
  const auto numbers = block.array("minute.number"), used = block.array("minute.series");
  const uint64_t row_size = block.array("totals.count").size(), series = reading.series_count();
  append(reading.column("minute.number"), numbers, first, end - first);
  for (const std::string field : {"count", "total_ns"}) {
    const auto marks = block.array("minute.marks." + field);
    if (marks.size() / row_size != numbers.size()) {
      throw DamagedBlock("the recording's history is unsound");
    }
    const Column& latest = reading.column("lifetime." + field);
    const auto mark = [&](uint64_t position, uint64_t i) -> uint64_t {
      if (position == end) return latest[i];
      const uint64_t row = position % numbers.size();
      return i < used[row].get() ? marks[row * row_size + i].get() : 0;
    };
    Column& column = reading.column("minute." + field);
    for (uint64_t position = first; position < end; ++position) {
      for (uint64_t i = 0; i < series; ++i)
        column.push_back(mark(position + 1, i) - mark(position, i));
    }
  }
  Distributions distributions(reading, "minute");
  for (uint64_t position = first; position < end; ++position) {
    distributions.add(kFirstMinuteSeries + position % numbers.size());
  }
}

}  // namespace

// The reader's side of the block's seqlock: it copies the totals again until no commit overlaps the
// copy. If the writer was killed or stopped during a commit, the partial commit is undone in the
// copy.
void read_totals(Reading& reading) {
  const BlockView& block = reading.block;
  TotalsCopy totals(block, "totals"), subsets(block, "subsets");
  const Cell &sequence = block.counter("sequence"), &operators = block.counter("operators");
  const Cell &clears = block.counter("clears"), &minutes = block.counter("minutes_written");
  uint64_t minute_count, watched = 0;
  auto watched_since = std::chrono::steady_clock::now();
  for (;; std::this_thread::yield()) {
    const uint64_t before = sequence.acquire();
    const bool is_torn = before % 2;
    if (is_torn && !reading.request.writer_is_dead) {
      const auto now = std::chrono::steady_clock::now();
      if (std::exchange(watched, before) != before) watched_since = now;
      if (now - watched_since < kMaxChangeTime) continue;
    }
    reading.clears = clears.acquire();
    minute_count = minutes.acquire();
    totals.copy(0, std::min<uint64_t>(operators.acquire(), kNoOperator) + 1);
    subsets.copy(0, kSubsets);
    if (is_torn) {
      totals.undo(before);
      subsets.undo(before);
    }
    if (sequence.recheck() == before) break;
  }

  const auto set = [&](const std::string& name, uint64_t value) {
    reading.column("counters." + name) = {static_cast<int64_t>(value)};
  };
  set("minutes_written", minute_count);
  set("runs_written", totals.count[kRunSeries]);
  set("first_run_ns", totals.count[kRunSeries] ? block.counter("first_run_ns").get() : kAbsent);
  set("lifetime_failed_runs", subsets.count[kFailedRuns]);
  reading.column("lifetime.count") = totals.count;
  reading.column("lifetime.total_ns") = totals.total_ns;
  for (TotalsCopy* copy : {&totals, &subsets}) {
    reading.is_half_cleared() ? copy->forget() : copy->subtract_cleared();
  }
  set("failed_runs", subsets.count[kFailedRuns]);
  set("timed_runs", subsets.count[kTimedRuns]);
  set("timed_ns", subsets.total_ns[kTimedRuns]);
  reading.column("totals.count") = std::move(totals.count);
  reading.column("totals.total_ns") = std::move(totals.total_ns);
  reading.column("totals.min_ns") = std::move(totals.min_ns);
  reading.column("totals.max_ns") = std::move(totals.max_ns);
  reading.column("totals.octaves") = std::move(totals.octaves);
}

void read_histograms(Reading& reading) {
  Histograms histograms(reading, "histograms", "histogram");
  const Column& octaves = reading.column("totals.octaves");
  for (uint64_t series = 0; series < octaves.size(); ++series) {
    histograms.add(series,
                   reading.request.status_only && series != kRunSeries ? 0 : octaves[series]);
  }
  Distributions(reading, "cleared").add(cleared_series(reading.clears));
}

// The writer advances `oldest_minute` before it overwrites a minute. That is rare, so the reader
// simply copies the whole history again if it happened during the copy.
void read_history(Reading& reading) {
  const Cell& oldest = reading.block.counter("oldest_minute");
  const uint64_t end = reading.counter("minutes_written");
  const bool is_left_out = reading.request.status_only || reading.is_half_cleared();
  for (;;) {
    const uint64_t first = is_left_out ? end : std::min(oldest.recheck(), end);
    copy_minutes(reading, first, end);
    if (first == end || oldest.recheck() == first) return;
    for (auto& [name, column] : reading.snapshot.columns) {
      if (name.rfind("minute.", 0) == 0) column.clear();
    }
  }
}

}  // namespace opscope
