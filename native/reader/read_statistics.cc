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
// A run names its class in one byte. A later version may have more classes than kMaxClasses.
constexpr uint64_t kMaxClassesRead = 255;
constexpr const char* kMarkFields[] = {"count", "total_ns"};
constexpr const char* kSubsetNames[kSubsets] = {"failed_runs", "timed_runs", "replayed_runs",
                                                "launch_only_runs"};

// A copy of some fields of an array of records. The constructor looks up the arrays in advance,
// because `copy` must be quick enough to fit between two commits.
class RecordsCopy {
 public:
  RecordsCopy(const BlockView& block, const std::string& name,
              std::initializer_list<const char*> fields) {
    for (const char* field : fields) from_.push_back(block.array(name + '.' + field));
    to_.resize(from_.size());
  }

  void copy(uint64_t first, uint64_t size) {
    for (auto& column : to_) column.resize(size);
    for (uint64_t i = 0; i < size; ++i) {
      for (size_t field = 0; field < from_.size(); ++field)
        to_[field][i] = from_[field].get(first + i);
    }
  }

  std::vector<uint64_t>& operator[](size_t field) { return to_[field]; }

 private:
  std::vector<ArrayView> from_;
  std::vector<std::vector<uint64_t>> to_;
};

// A copy of an array of Totals, and of the records that go with them.
class TotalsCopy {
 public:
  enum Field { kCount, kTotal, kInvertedMin, kMax, kOctavesInUse };

  TotalsCopy(const Reading& reading, const std::string& name)
      : totals(reading.block, name, {"count", "total_ns", "inverted_min_ns", "max_ns", "octaves"}),
        earlier(reading.block, "earlier." + name,
                {"count", "total_ns", "inverted_min_ns", "max_ns"}),
        cleared(reading.block, "cleared." + name, {"count", "total_ns"}),
        reading_(reading),
        name_(name) {}

  // `earlier` and `cleared` change only between sessions and in `clear`, and `copy` has no time for
  // them. A minimum or a maximum moves from `totals` to `earlier`, so this order cannot miss it.
  void copy_the_rest(uint64_t first) {
    std::atomic_thread_fence(std::memory_order_acquire);
    earlier.copy(first, totals[kCount].size());
    cleared.copy(first, totals[kCount].size());
  }

  // Undoes what an unfinished change had added, using the undo records in Totals.
  void undo(uint64_t change) {
    const ArrayView changed_in = reading_.block.array(name_ + ".changed_in");
    const ArrayView counts = reading_.block.array(name_ + ".count_before");
    const ArrayView sums = reading_.block.array(name_ + ".total_ns_before");
    for (uint64_t i = 0; i < totals[kCount].size(); ++i) {
      if (changed_in.recheck(i) != change) continue;
      totals[kCount][i] = counts.get(i);
      totals[kTotal][i] = sums.get(i);
    }
  }

  // The count or the total of all sessions, without what was cleared.
  uint64_t of_all_sessions(int field, uint64_t i) {
    return reading_.is_half_cleared() ? earlier[field][i] : totals[field][i] - cleared[field][i];
  }

  // The same, of the sessions that were asked for.
  uint64_t visible(int field, uint64_t i) {
    return of_all_sessions(field, i) - (reading_.is_of_one_session() ? earlier[field][i] : 0);
  }

  // Appends the minimum and the maximum, or zeroes if there is no sample.
  void append_extremes(uint64_t i, bool has_latest, Column& mins, Column& maxes) {
    const auto extreme = [&](Field field) {
      return std::max(has_latest ? totals[field][i] : 0,
                      reading_.is_of_one_session() ? 0 : earlier[field][i]);
    };
    // A writer that was killed may have stored only one of the two.
    const uint64_t min_ns = extreme(kInvertedMin) ? ~extreme(kInvertedMin) : extreme(kMax);
    mins.push_back(min_ns);
    maxes.push_back(extreme(kMax) ? extreme(kMax) : min_ns);
  }

  RecordsCopy totals, earlier, cleared;

 private:
  const Reading& reading_;
  const std::string name_;
};

class Histograms {
 public:
  Histograms(Reading& reading, const std::string& from, const std::string& to, const char* chunks)
      : version_(reading.block.version()),
        low_(reading.block.array(from + ".low")),
        wide_(reading.block.array(version_ < 3 ? from : from + ".carries")),
        owners_(reading.block.array(from + ".owners")),
        chunks_(reading.block.array(chunks, kAbsent).get(0)),
        sizes_(reading.column(to + ".size")),
        buckets_(reading.column(to + ".bucket")),
        counts_(reading.column(to + ".count")) {}

  // Appends a series' histogram, without the samples in `except`.
  void add(uint64_t series, uint64_t octaves, const SavedHistogram& except) {
    const size_t before = buckets_.size();
    for_each_count(series, octaves, [&](uint64_t bucket, uint64_t count) {
      if (!(count -= except.at_most(count, bucket))) return;
      buckets_.push_back(bucket);
      counts_.push_back(count);
    });
    sizes_.push_back(buckets_.size() - before);
  }

 private:
  template <class Visit>
  void for_each_count(uint64_t series, uint64_t octaves, Visit visit) const {
    if (!octaves || !wide_.size() || (version_ > 1 && !low_.size())) return;
    const uint64_t cells = histogram_cells(series + 1);
    if (version_ >= 3) {
      if (!owners_.size() || chunks_ > kOctaves) return;
      const uint64_t chunks = BucketCounts::chunks_for(series, chunks_);
      return BucketCounts(low_.items<ByteCell>(cells), owners_.items<Cell32>(chunks),
                          wide_.items<Cell32>(chunks * kBucketsPerOctave), chunks_)
          .for_each(series, octaves, visit);
    }
    const Cell* const wide = wide_.items<Cell>(cells);
    const ByteCell* const low = version_ > 1 ? low_.items<ByteCell>(cells) : nullptr;
    for_each_octave(octaves, [&](uint64_t first) {
      for (uint64_t bucket = first; bucket < first + kBucketsPerOctave; ++bucket) {
        const uint64_t at = histogram_cell(series, bucket);
        visit(bucket, low ? count_of(wide[at], 1, low[at]) : wide[at].get());
      }
    });
  }

  const uint64_t version_;
  const ArrayView low_, wide_, owners_;
  const uint64_t chunks_;
  Column &sizes_, &buckets_, &counts_;
};

// Appends the minimum, maximum and histogram of one of the side series.
class Distributions {
 public:
  Distributions(Reading& reading, const std::string& to)
      : side_(reading, "side.totals"),
        histograms_(reading, "side.histograms", to + ".histogram", "sizes.side_chunks"),
        mins_(reading.column(to + ".min_ns")),
        maxes_(reading.column(to + ".max_ns")) {}

  void add(uint64_t series, const SavedHistogram& except) {
    side_.totals.copy(series, 1);
    side_.copy_the_rest(series);
    side_.append_extremes(0, true, mins_, maxes_);
    histograms_.add(series, side_.totals[TotalsCopy::kOctavesInUse][0], except);
  }

 private:
  TotalsCopy side_;
  Histograms histograms_;
  Column &mins_, &maxes_;
};

// A copy of the rows of the shape classes. All of them would not fit between two commits, so each
// attempt copies only the rows that have changed since the attempt before.
class ClassRowsCopy {
 public:
  explicit ClassRowsCopy(const BlockView& block)
      : cells_(block.array("classes.rows")),
        changed_in_(block.array("classes.changed_in")),
        row_size_(block.array("totals.count").size()),
        rows_(cells_.size() ? changed_in_.size() : 0),
        versions_(rows_.size(), kAbsent) {}

  // `sequence` is the block's, from before this attempt.
  void copy(uint64_t series, uint64_t sequence) {
    for (uint64_t number = 1; number < rows_.size(); ++number) {
      const uint64_t version = changed_in_.acquire(number);
      if (version == versions_[number]) continue;
      rows_[number].resize(series);
      for (uint64_t i = 0; i < series; ++i)
        rows_[number][i] = cells_.get((number - 1) * row_size_ + i);
      versions_[number] = version < sequence ? version : kAbsent;
    }
  }

  // An operator that is newer than the row's last change has no time in it.
  uint64_t get(uint64_t number, uint64_t series) const {
    return number < rows_.size() && series < rows_[number].size() ? rows_[number][series] : 0;
  }

 private:
  const ArrayView cells_, changed_in_;
  const uint64_t row_size_;
  std::vector<std::vector<uint64_t>> rows_;
  std::vector<uint64_t> versions_;
};

// Appends each minute's figures for the shape classes, or for the subsets. It works like
// `copy_minutes`. `Value` is the type in which the block stores a mark.
template <class Value>
void copy_minute_parts(Reading& reading, const char* name, const Column& earlier,
                       const Column& latest, uint64_t first, uint64_t end) {
  const ArrayView marks = reading.block.array(name);
  const uint64_t parts = latest.size();
  const uint64_t minutes = reading.block.array("minute.number").size();
  const auto mark = [&](uint64_t position, uint64_t i) -> Value {
    if (position == end) return latest[i];
    const bool is_shared = reading.is_of_one_session() && position < reading.session_first_minute;
    return is_shared ? earlier[i] : marks.get(position % minutes * parts + i);
  };
  Column& column = reading.column(name);
  for (uint64_t position = first; position < end; ++position) {
    for (uint64_t i = 0; i < parts; ++i) {
      column.push_back(marks.size() ? Value(mark(position + 1, i) - mark(position, i)) : 0);
    }
  }
}

// Copies the minutes at positions `first` up to `end`. A minute's values are the next minute's
// marks minus its own. The last minute has no next minute, so the snapshot's totals are used.
void copy_minutes(Reading& reading, uint64_t first, uint64_t end) {
  const BlockView& block = reading.block;
  const ArrayView numbers = block.array("minute.number"), used = block.array("minute.series");
  const uint64_t row_size = block.array("totals.count").size(), series = reading.series_count();
  append(reading.column("minute.number"), numbers, first, end - first);
  for (const int field : {TotalsCopy::kCount, TotalsCopy::kTotal}) {
    const ArrayView marks = block.array(std::string("minute.marks.") + kMarkFields[field]);
    if (first != end && marks.size() / row_size != numbers.size()) {
      throw DamagedBlock("the recording's history is unsound");
    }
    const auto mark = [&](uint64_t position, uint64_t i) -> uint64_t {
      if (position == end) return reading.latest_marks[field][i];
      const uint64_t row = position % numbers.size();
      const uint64_t saved = i < used.get(row) ? marks.get(row * row_size + i) : 0;
      // A session's part of the minute in which it began starts where the earlier sessions ended.
      return reading.is_of_one_session() ? std::max<uint64_t>(saved, reading.earlier[field][i])
                                         : saved;
    };
    Column& column = reading.column(std::string("minute.") + kMarkFields[field]);
    for (uint64_t position = first; position < end; ++position) {
      for (uint64_t i = 0; i < series; ++i)
        column.push_back(mark(position + 1, i) - mark(position, i));
    }
  }
  copy_minute_parts<uint32_t>(reading, "minute.classes", reading.earlier_classes,
                              reading.latest_class_marks, first, end);
  copy_minute_parts<uint64_t>(reading, "minute.subsets", reading.earlier_subsets,
                              reading.latest_subset_marks, first, end);
  Distributions distributions(reading, "minute");
  for (uint64_t position = first; position < end; ++position) {
    const bool is_shared = position + 1 == reading.session_first_minute;
    distributions.add(
        kFirstMinuteSeries + position % numbers.size(),
        is_shared ? reading.baseline().last_minute : reading.baseline().none.histogram);
  }
}

// The reader's side of the block's seqlock: it copies the totals again until no commit overlaps the
// copy. If the writer was killed or stopped during a commit, the partial commit is undone in the
// copy.
void copy_between_commits(Reading& reading, TotalsCopy& series, TotalsCopy& subsets,
                          TotalsCopy& classes, ClassRowsCopy& rows) {
  const BlockView& block = reading.block;
  const ArrayView sequence = block.required("counters.sequence"),
                  session = block.counter("session");
  const ArrayView operators = block.counter("operators"), clears = block.counter("clears");
  const ArrayView minutes = block.counter("minutes_written");
  const ArrayView first_run = block.counter("session_first_run");
  const ArrayView first_minute = block.counter("session_first_minute");
  const uint64_t capacity = block.required("totals.count").size();
  block.required("totals.total_ns");
  const uint64_t class_count = block.array("classes.count").size();
  // The files of opscope 0.2.0 have only the subsets up to kTimedRuns.
  const uint64_t subset_count =
      std::clamp<uint64_t>(block.array("subsets.count").size(), kTimedRuns + 1, kSubsets);
  uint64_t minute_count, watched = 0;
  auto watched_since = std::chrono::steady_clock::now();
  for (;; std::this_thread::yield()) {
    const uint64_t before = sequence.acquire();
    const bool is_torn = before % 2;
    if (is_torn && reading.request.dead_session != session.get(0)) {
      const auto now = std::chrono::steady_clock::now();
      if (std::exchange(watched, before) != before) watched_since = now;
      if (now - watched_since < kMaxChangeTime) continue;
    }
    reading.clears = clears.acquire();
    reading.session_first_run = first_run.get(0);
    reading.session_first_minute = first_minute.get(0);
    minute_count = minutes.acquire();
    const uint64_t count = operators.acquire();
    if (count >= capacity) throw DamagedBlock("the recording claims too many operators");
    series.totals.copy(0, count + 1);
    subsets.totals.copy(0, subset_count);
    classes.totals.copy(0, class_count);
    if (!reading.request.status_only) rows.copy(count + 1, before);
    if (is_torn) {
      classes.undo(before);
      series.undo(before);
      subsets.undo(before);
    }
    if (sequence.recheck() == before) break;
  }
  reading.set_counter("minutes_written", minute_count);
}

void add_classes(Reading& reading, TotalsCopy& classes, const ClassRowsCopy& rows) {
  constexpr int kCount = TotalsCopy::kCount, kTotal = TotalsCopy::kTotal;
  for (const char* name :
       {"count", "total_ns", "lifetime.count", "lifetime.total_ns", "octaves", "rows"}) {
    reading.column(std::string("class.") + name);
  }
  Column &mins = reading.column("class.min_ns"), &maxes = reading.column("class.max_ns");
  const uint64_t series = reading.request.status_only ? 0 : reading.series_count();
  for (uint64_t i = 0; i < classes.totals[kCount].size(); ++i) {
    const Baseline::Class& earlier = reading.baseline().of_class(i);
    const uint64_t count = classes.visible(kCount, i);
    reading.column("class.count").push_back(count);
    reading.column("class.total_ns").push_back(classes.visible(kTotal, i));
    reading.column("class.lifetime.count")
        .push_back(classes.totals[kCount][i] - earlier.runs.count);
    reading.column("class.lifetime.total_ns")
        .push_back(classes.totals[kTotal][i] - earlier.runs.total_ns);
    reading.column("class.octaves")
        .push_back(count ? classes.totals[TotalsCopy::kOctavesInUse][i] : 0);
    classes.append_extremes(i, !reading.is_half_cleared(), mins, maxes);
    reading.earlier_classes.push_back(classes.earlier[kCount][i]);
    reading.latest_class_marks.push_back(classes.of_all_sessions(kCount, i));
    Column& cells = reading.column("class.rows");
    for (uint64_t at = 0; count && at < series; ++at) {
      cells.push_back(rows.get(i, at) - std::min(rows.get(i, at), earlier.in_row(at)));
    }
  }
}

}  // namespace

void read_totals(Reading& reading) {
  constexpr int kCount = TotalsCopy::kCount, kTotal = TotalsCopy::kTotal;
  TotalsCopy series(reading, "totals"), subsets(reading, "subsets"), classes(reading, "classes");
  for (const char* name : {"classes.count", "classes.changed_in"}) {
    if (reading.block.array(name).size() > kMaxClassesRead) {
      throw DamagedBlock("the recording claims too many shape classes");
    }
  }
  ClassRowsCopy rows(reading.block);
  copy_between_commits(reading, series, subsets, classes, rows);
  classes.copy_the_rest(0);
  series.copy_the_rest(0);
  subsets.copy_the_rest(0);

  const BlockView& block = reading.block;
  const Baseline& baseline = reading.baseline();
  const uint64_t written = series.totals[kCount][kRunSeries];
  reading.set_counter("runs_written", written);
  reading.set_counter("cleared_runs", written - series.of_all_sessions(kCount, kRunSeries));
  for (const char* name : {"process", "slot", "session", "first_minute", "used_at_ns"})
    reading.set_counter(name, block.counter(name).get(0));
  reading.set_counter("first_run_ns",
                      written ? block.counter("first_run_ns", kAbsent).get(0) : kAbsent);
  for (uint64_t subset = 0; subset < kSubsets; ++subset) {
    const std::string name = kSubsetNames[subset];
    const bool is_there = subset < subsets.totals[kCount].size();
    reading.set_counter(name, is_there ? subsets.visible(kCount, subset) : 0);
    const uint64_t whole = is_there ? subsets.totals[kCount][subset] : 0;
    reading.set_counter("lifetime_" + name, whole - baseline.subset_runs[subset]);
  }
  reading.set_counter("timed_ns", subsets.visible(kTotal, kTimedRuns));
  if (block.array("minute.subsets").size() && subsets.totals[kCount].size() == kSubsets) {
    for (uint64_t mark = 0; mark < kSubsetMarks; ++mark) {
      const int field = mark < kSubsets ? kCount : kTotal;
      const uint64_t subset = mark < kSubsets ? mark : kTimedRuns;
      reading.earlier_subsets.push_back(subsets.earlier[field][subset]);
      reading.latest_subset_marks.push_back(subsets.of_all_sessions(field, subset));
    }
  }

  const uint64_t size = series.totals[kCount].size();
  for (const int field : {kCount, kTotal}) {
    Column& lifetime = reading.column(std::string("lifetime.") + kMarkFields[field]);
    Column& visible = reading.column(std::string("totals.") + kMarkFields[field]);
    for (uint64_t i = 0; i < size; ++i) {
      const uint64_t whole = series.totals[field][i];
      lifetime.push_back(whole -
                         (field == kCount ? baseline.of(i).count : baseline.of(i).total_ns));
      visible.push_back(series.visible(field, i));
      reading.earlier[field].push_back(series.earlier[field][i]);
      reading.latest_marks[field].push_back(block.version() < 3 ? whole
                                                                : series.of_all_sessions(field, i));
    }
  }
  Column &mins = reading.column("totals.min_ns"), &maxes = reading.column("totals.max_ns");
  Column& octaves = reading.column("totals.octaves");
  for (uint64_t i = 0; i < size; ++i) {
    series.append_extremes(i, !reading.is_half_cleared(), mins, maxes);
    octaves.push_back(series.visible(kCount, i) ? series.totals[TotalsCopy::kOctavesInUse][i] : 0);
  }
  add_classes(reading, classes, rows);
}

void read_histograms(Reading& reading) {
  Histograms of_classes(reading, "classes.histograms", "class.histogram", "sizes.side_chunks");
  const Column& class_octaves = reading.column("class.octaves");
  for (uint64_t i = 0; i < class_octaves.size(); ++i) {
    of_classes.add(i, class_octaves[i], reading.baseline().of_class(i).runs.histogram);
  }
  Histograms histograms(reading, "histograms", "histogram", "sizes.chunks");
  const Column& octaves = reading.column("totals.octaves");
  for (uint64_t series = 0; series < octaves.size(); ++series) {
    const bool is_left_out = reading.request.status_only && series != kRunSeries;
    histograms.add(series, is_left_out ? 0 : octaves[series],
                   reading.baseline().of(series).histogram);
  }
  Distributions(reading, "cleared").add(cleared_series(reading.clears), reading.baseline().cleared);
}

// The writer advances `oldest_minute` before it overwrites a minute. That is rare, so the reader
// simply copies the whole history again if it happened during the copy.
void read_history(Reading& reading) {
  const BlockView& block = reading.block;
  const ArrayView oldest = block.counter("oldest_minute");
  uint64_t end = reading.counter("minutes_written");
  if (reading.is_half_cleared()) end = std::min(end, reading.session_first_minute);
  // A session goes on with the minute that was the latest when it began.
  uint64_t start =
      reading.is_of_one_session() ? std::max<uint64_t>(reading.session_first_minute, 1) - 1 : 0;
  for (const char* name :
       {"minute.number", "minute.series", "minute.marks.count", "minute.marks.total_ns"}) {
    if (reading.request.status_only || !block.array(name).size()) start = end;
  }
  for (;;) {
    const uint64_t first = std::min(std::max(oldest.recheck(), start), end);
    copy_minutes(reading, first, end);
    if (first == end || oldest.recheck() <= first) return;
    for (auto& [name, column] : reading.snapshot.columns) {
      if (name.rfind("minute.", 0) == 0) column.clear();
    }
  }
}

}  // namespace opscope
