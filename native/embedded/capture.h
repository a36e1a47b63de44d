// Starts the recording of one model, for any runtime. In a program that records from Python,
// src/opscope/_capture does this job.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "embedded/entries.h"
#include "embedded/warn.h"
#include "facts/fingerprint.h"
#include "recorder/recorder.h"

namespace opscope::embedded {

// The model and the runtime that a session records.
struct SessionInfo {
  ModelInfo model;  // From `model_in_file` or `model_in_memory`. OPSCOPE_NAME overrides its name.
  std::string backend, runtime, runtime_version;  // An empty version is unknown.
  std::optional<int64_t> threads;
  // These are as in Description (recorder/description.h).
  std::string dimensions = "{}", options = "{}", graph_variant;
  uint64_t load_ns = 0;
};

// Makes a recorder with the user's settings. Throws if there is no memory for it.
using Allocate = std::function<std::shared_ptr<Recorder>(const ModelSize&)>;

// One level above `runs`. `start` gets the layout (child_check.h), allocates a recorder, attaches
// the hook and returns the recorder. Or it throws, and the next level is tried.
struct Attempt {
  std::string level;
  std::function<std::shared_ptr<Recorder>(const Allocate&)> start;
};

class Capture {
 public:
  // Records at the best level that works and that OPSCOPE_CAPTURE allows. `attempts` has the best
  // level first. Returns null, after a warning, if even `runs` does not work.
  static std::unique_ptr<Capture> start(const SessionInfo& session,
                                        const std::vector<Attempt>& attempts) noexcept;

  const std::shared_ptr<Recorder>& recorder() const { return recorder_; }
  const Description& description() const { return description_; }
  // Replaces the description. Only its reason, level, load time and unused providers may change.
  void set_description(Description description) noexcept;

  // Begins a run, or returns null if the run is not recorded. The run's tag is `tag`, or if that is
  // empty, the one from `opscope_tag` or from Python's `opscope.tag`. The caller adds the inputs,
  // starts the run, and calls the recorder's `enter` and `leave`.
  Run* begin(std::string_view tag = {}) noexcept;
  // Ends the run, which may be null, and prints the recorder's news.
  void end(Run* run, Ticks end) noexcept;

 private:
  // Returns whether the news say that the recording is not in the folder.
  bool report_news() noexcept;

  std::shared_ptr<Recorder> recorder_;
  Description description_;
  std::string folder_;
};

// Call this before any Capture starts. Returns false if there is no recording folder.
bool prepare_captures(const opscope_preloaded& preloaded) noexcept;

}  // namespace opscope::embedded
