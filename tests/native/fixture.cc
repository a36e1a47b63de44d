#include "fixture.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <set>
#include <utility>

#include "folder/folder.h"

namespace opscope::test {
namespace {

// Takes consecutive pieces off the front of a column, or of a text.
template <class Items>
class Pieces {
 public:
  explicit Pieces(const Items& items) : items_(items) {}
  ~Pieces() { CHECK_EQ(at_, items_.size()); }

  Items take(uint64_t count) {
    CHECK(count <= items_.size() - at_);
    at_ += count;
    return Items(items_.begin() + (at_ - count), items_.begin() + at_);
  }

 private:
  const Items& items_;
  uint64_t at_ = 0;
};

std::vector<SeenSeries> series_in(const Seen& seen) {
  std::vector<SeenSeries> all;
  Pieces buckets(seen.column("histogram.bucket")), counts(seen.column("histogram.count"));
  for (size_t i = 0; i < seen.column("totals.count").size(); ++i) {
    const auto field = [&](const char* name) { return seen.column(name).at(i); };
    SeenSeries series{field("totals.count"),
                      field("totals.total_ns"),
                      field("totals.min_ns"),
                      field("totals.max_ns"),
                      {}};
    for (int64_t bucket : buckets.take(field("histogram.size"))) {
      series.buckets[bucket] = counts.take(1)[0];
    }
    all.push_back(std::move(series));
  }
  return all;
}

std::vector<SeenRun> runs_in(const Seen& seen, const std::string& prefix, const std::string& text) {
  std::vector<SeenRun> runs(seen.column(prefix + "run.id").size());
  CHECK_EQ(seen.column(prefix + "run.flags").size(), runs.size());
  Pieces operators(seen.column(prefix + "event.operator")),
      starts(seen.column(prefix + "event.start_ns")),
      durations(seen.column(prefix + "event.duration_ns"));
  Pieces details(text);
  const auto take_text = [&](uint64_t bytes) {
    return details.take(words_for(bytes) * sizeof(int64_t)).substr(0, bytes);
  };
  const auto take_words = [&](uint64_t count) {
    Numbers words(count);
    for (int64_t& word : words) std::memcpy(&word, take_text(sizeof word).data(), sizeof word);
    return words;
  };
  for (size_t i = 0; i < runs.size(); ++i) {
    const auto field = [&](const char* name) { return seen.column(prefix + name).at(i); };
    SeenRun& run = runs[i];
    run.id = field("run.id");
    run.duration_ns = field("run.duration_ns");
    run.thread = field("run.thread");
    run.flags = field("run.flags");
    run.operators = operators.take(field("run.event_count"));
    run.starts_ns = starts.take(field("run.event_count"));
    run.durations_ns = durations.take(field("run.event_count"));
    run.tag = take_text(field("run.tag_bytes"));
    run.shapes = take_words(field("run.shape_words"));
    run.error = take_text(field("run.error_bytes"));
    run.trace_id = take_words(trace_id_words(run.flags));
  }
  return runs;
}

}  // namespace

int64_t SeenSeries::in_buckets() const {
  int64_t sum = 0;
  for (const auto& bucket : buckets) sum += bucket.second;
  return sum;
}

Seen::Seen(Snapshot snapshot) : raw(std::move(snapshot)) {
  operators = series_in(*this);
  latency = operators.at(kRunSeries);
  operators.erase(operators.begin());
  runs = runs_in(*this, "", raw.texts.at("details"));
  kept = runs_in(*this, "kept.", raw.texts.at("kept.details"));
}

Texts Seen::slow_tags() const {
  std::set<std::string> tags;
  for (const SeenRun& run : kept) {
    if (!(run.flags & kUsual)) tags.insert(run.tag);
  }
  return {tags.begin(), tags.end()};
}

std::vector<SeenRun> Seen::kept_as(const std::string& tag) const {
  std::vector<SeenRun> found;
  for (const SeenRun& run : kept) {
    if (run.tag == tag) found.push_back(run);
  }
  return found;
}

Texts Seen::fields(OperatorId op, const std::string& part) const {
  const uint64_t bytes = column("operator." + part + "_bytes").at(op);
  if (bytes == 0) return {};
  const uint64_t at = column("operator." + part + "_at").at(op);
  CHECK(at + bytes <= raw.texts.at("text").size());
  std::istringstream text(raw.texts.at("text").substr(at, bytes));
  Texts found;
  for (std::string field; std::getline(text, field, kFieldSeparator);) found.push_back(field);
  return found;
}

FakeClock::FakeClock(double ns_per_tick) {
  use_clock({"fake", [] { return ticks; }, ns_per_tick,
             [] { return wall_offset_ns + static_cast<int64_t>(ticks); }, [] { return cpu_ns; }});
}

Rig::Rig(Sizes sizes, double ns_per_tick)
    : FakeClock(ns_per_tick),
      Recorder({sizes.operator_capacity, 16 << 10, 0, sizes.operator_capacity, true},
               sizes.buffer_events, sizes.sample_every, sizes.slow_runs) {
  for (const char* name : {"a", "b", "c"}) define(name);
}

OperatorId Rig::define(const std::string& name, OperatorId parent) {
  return add_operator({name, "Add", "cpu", -1, parent, {}});
}

Run* Rig::start() {
  Run* const run = begin();
  if (run) run->start();
  return run;
}

Run* Rig::start(const std::string& tag, intptr_t elements) {
  Run* const run = begin();
  run->set_tag(tag);
  run->add_input(0, &elements, 1);
  run->start();
  return run;
}

void Rig::record_sized(intptr_t elements, Ticks takes, const std::string& tag,
                       const std::string& error) {
  Run* const run = start(tag, elements);
  execute(run, {{0, takes}});
  if (!error.empty()) run->set_error(error);
  finish(run);
}

void Rig::execute(Run* run, const std::vector<Step>& steps) {
  const auto entry = enter(run);
  Run* const timed = threads().timed();
  leave(entry);
  for (const Step& step : steps) {
    if (timed) timed->add(step.op, ticks, ticks + step.takes);
    ticks += step.takes;
  }
}

void Rig::record(const std::vector<Step>& steps, const std::string& tag) {
  Run* const run = start();
  if (run) run->set_tag(tag);
  execute(run, steps);
  finish(run);
}

Folder::Folder() : path("/dev/shm/opscope-test-" + std::to_string(random_id())) {}

Folder::~Folder() { std::filesystem::remove_all(path); }

void Folder::admit(Rig& rig, const std::string& name, uint64_t budget) const {
  Description description;
  description.name = name;
  rig.store_in(folder_at(path, budget), description);
}

Texts Folder::slots(const std::string& start) const {
  std::set<std::string> paths;
  for (const auto& entry : std::filesystem::directory_iterator(path)) {
    if (entry.path().extension() == ".opscope" &&
        entry.path().filename().string().rfind(start, 0) == 0) {
      paths.insert(entry.path());
    }
  }
  return {paths.begin(), paths.end()};
}

std::string Folder::only_slot(const std::string& start) const {
  CHECK_EQ(slots(start).size(), 1);
  return slots(start)[0];
}

File::File(const std::string& path) : size_(std::filesystem::file_size(path)) {
  const int descriptor = open(path.c_str(), O_RDONLY);
  data_ = static_cast<std::byte*>(mmap(nullptr, size_, PROT_READ, MAP_SHARED, descriptor, 0));
  CHECK(data_ != MAP_FAILED);
  close(descriptor);
}

File::~File() { munmap(const_cast<std::byte*>(data_), size_); }

void in_child(const std::function<void()>& body) {
  const pid_t child = fork();
  CHECK(child >= 0);
  if (child == 0) {
    alarm(60);  // A child that inherited a held lock fails instead of hanging.
    body();
    _exit(0);
  }
  int status = -1;
  CHECK_EQ(waitpid(child, &status, 0), child);
  CHECK_EQ(status, 0);
}

}  // namespace opscope::test
