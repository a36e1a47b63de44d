// A recorder on a fake clock, and its snapshots in a form that is easy to check.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "harness.h"
#include "reader/own_snapshots.h"
#include "recorder/recorder.h"

namespace opscope::test {

using Numbers = std::vector<int64_t>;
using Texts = std::vector<std::string>;

constexpr int64_t kSecond = 1'000'000'000, kMinute = 60 * kSecond, kHour = 60 * kMinute;

// Each thread has its own time, so its durations are exact whatever other threads do.
inline thread_local Ticks ticks = 1000;
inline thread_local int64_t cpu_ns = 0;
// The wall clock reads this plus the ticks so far.
inline int64_t wall_offset_ns = 1'700'000'000 * kSecond;

struct SeenRun {
  int64_t id, duration_ns, thread, flags;
  Numbers operators, starts_ns, durations_ns, shapes, trace_id;
  std::string tag, error;
};

struct SeenSeries {
  int64_t count, total_ns, min_ns, max_ns;
  std::map<int64_t, int64_t> buckets;

  Numbers totals() const { return {count, total_ns, min_ns, max_ns}; }
  int64_t in_buckets() const;
};

struct Seen {
  explicit Seen(Snapshot snapshot);

  const Numbers& column(const std::string& name) const { return raw.columns.at(name); }
  int64_t counter(const std::string& name) const { return column("counters." + name).at(0); }
  // `part` is "description" or "inputs".
  Texts fields(OperatorId op, const std::string& part) const;

  // Of the kept runs that are not merely usual, each once and in order.
  Texts slow_tags() const;
  // Each copy that is kept of the run with this tag.
  std::vector<SeenRun> kept_as(const std::string& tag) const;

  Snapshot raw;
  SeenSeries latency;
  std::vector<SeenSeries> operators;
  std::vector<SeenRun> runs, kept;
};

// An operator and the ticks that it takes.
struct Step {
  OperatorId op;
  Ticks takes;
};

struct Sizes {
  uint64_t buffer_events = 1024, operator_capacity = 8, sample_every = 1, slow_runs = 0;
};

struct FakeClock {
  explicit FakeClock(double ns_per_tick = 1);
};

// Starts with the operators 0 to 2, all outermost.
class Rig : private FakeClock, public Recorder {
 public:
  explicit Rig(Sizes sizes = {}, double ns_per_tick = 1);

  OperatorId define(const std::string& name, OperatorId parent = kNoOperator);

  Run* start();
  // With one input of this many elements.
  Run* start(const std::string& tag, intptr_t elements);
  // Lets the steps' time pass, and records them as a hook would.
  void execute(Run* run, const std::vector<Step>& steps);
  void finish(Run* run) { end(run, ticks); }
  void record(const std::vector<Step>& steps, const std::string& tag = "");

  void record_sized(intptr_t elements, Ticks takes, const std::string& tag = "",
                    const std::string& error = "");

  // These three are of the latest block.
  const Block& block() { return parts().back().writer->block(); }
  Snapshot snapshot(uint64_t since = 0) { return std::move(own_snapshots(*this, since).back()); }
  Seen look(uint64_t since = 0) { return Seen(snapshot(since)); }
};

// A recording folder that is removed afterwards.
class Folder {
 public:
  Folder();
  Folder(const Folder&) = delete;
  ~Folder();

  // Makes the rig record here.
  void admit(Rig& rig, const std::string& name = "model", uint64_t budget = 1 << 30) const;
  // The paths of the files whose names start so.
  Texts slots(const std::string& start = "") const;
  std::string only_slot(const std::string& start = "") const;

  const std::string path;
};

// What another process sees of a slot.
class File {
 public:
  explicit File(const std::string& path);
  File(const File&) = delete;
  ~File();

  std::string bytes() const { return {reinterpret_cast<const char*>(data_), size_}; }
  Seen look() const { return Seen(take_snapshot(data_, size_, {})); }
  Seen look_after_death() const {
    return Seen(take_snapshot(data_, size_, {0, false, session_in(data_, size_)}));
  }

 private:
  size_t size_;
  const std::byte* data_;
};

void in_child(const std::function<void()>& body);

}  // namespace opscope::test
