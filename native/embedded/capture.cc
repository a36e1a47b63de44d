#include "embedded/capture.h"

#include <sys/utsname.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <map>
#include <stdexcept>

#include "facts/machine.h"
#include "folder/folder.h"
#include "recorder/settings.h"
#include "recorder/text.h"

namespace opscope::embedded {
namespace {

std::atomic<size_t (*)(char*)> copy_tag;
std::atomic<bool> has_started{false};

std::string quoted(const std::string& text) { return '\'' + text + '\''; }

// Each valid variable by its setting's name. A count that is not given has its default.
using Settings = std::map<std::string, GivenSetting>;

Settings read_settings(bool warns) {
  Settings settings;
  for (const SettingRule& rule : setting_rules()) {
    const GivenSetting given = from_environment(rule);
    if (warns && !given.is_valid && !given.text.empty()) {
      warn(variable_of(rule) + " is ignored: it must be " + rule.wanted + ", not " +
           quoted(given.text));
    }
    settings[rule.name] = given.is_valid ? given : GivenSetting{"", false, rule.usual};
  }
  return settings;
}

std::shared_ptr<Recorder> allocate(const Settings& settings, const ModelSize& model,
                                   uint64_t sample_every) {
  const uint64_t events = settings.at("buffer_events").number;
  try {
    return std::make_shared<Recorder>(model, events, sample_every, settings.at("slow_runs").number);
  } catch (const std::bad_alloc&) {
    throw std::runtime_error("there is not enough memory for a ring of " + with_commas(events) +
                             " events");
  }
}

struct LevelChoice {
  std::string level, reason;
  std::shared_ptr<Recorder> recorder;  // Null if no level works.
  bool is_fallback;
};

// The order and the reasons are those of `choose_level` in src/opscope/_capture/levels.py.
LevelChoice choose_level(const std::string& backend, const Settings& settings,
                         std::vector<Attempt> attempts) {
  const std::string& asked = settings.at("capture").text;
  // The level `runs` times no operators, so there is nothing to sample.
  attempts.push_back(
      {"runs", [&](const Allocate&) { return allocate(settings, estimate_size(0, false), 1); }});
  const auto first = std::find_if(attempts.begin(), attempts.end(),
                                  [&](const Attempt& attempt) { return attempt.level == asked; });
  std::string reasons;
  const auto note = [&](const std::string& level, const std::string& cause) {
    reasons += (reasons.empty() ? "" : "; ") + level + " cannot be had: " + cause;
  };
  if (asked == "runs") {
    attempts.erase(attempts.begin(), first);
  } else if (first != attempts.end()) {
    std::rotate(attempts.begin(), first, first + 1);
  } else if (!asked.empty() && asked != "auto") {
    note(asked, backend + " has no such level");
  }

  for (const Attempt& attempt : attempts) {
    try {
      const auto recorder = attempt.start([&](const ModelSize& model) {
        return allocate(settings, model, settings.at("sample_every").number);
      });
      if (!reasons.empty()) return {attempt.level, reasons, recorder, true};
      const char* reason = attempt.level == asked    ? "it was asked for"
                           : attempt.level == "runs" ? "its operators cannot be reached"
                                                     : "the self-check passed";
      return {attempt.level, reason, recorder, false};
    } catch (const std::exception&) {
      note(attempt.level, cause_of_exception());
    }
  }
  return {"off", reasons, nullptr, true};
}

// printf would write the decimal point of the application's locale.
std::string json_of_hundredths(double number) {
  const auto hundredths = std::llround(number * 100);
  const std::string whole = std::to_string(hundredths / 100);
  return hundredths % 100 ? whole + '.' + std::to_string(100 + hundredths % 100).substr(1) : whole;
}

// Has the keys of `describe_machine` in src/opscope/_capture/machine.py, and those of the runtime.
std::vector<std::pair<std::string, std::string>> environment_of(const SessionInfo& session) {
  const auto text = [](const std::string& fact) {
    return fact.empty() ? "null" : json_string(fact);
  };
  utsname system{};
  uname(&system);
  return {{"opscope", text(OPSCOPE_VERSION)},
          {"python", "null"},
          {"numpy", "null"},
          {"machine", text(system.machine)},
          {"cpu", text(cpu_name())},
          {"cpus_allowed", json_of_hundredths(cpus_allowed())},
          {"clock", text(process_clock().name)},
          {"runtime", text(session.runtime)},
          {"runtime_version", text(session.runtime_version)},
          {"threads", session.threads ? std::to_string(*session.threads) : "null"}};
}

Description description_of(const SessionInfo& session, const Settings& settings) {
  const std::string& name = settings.at("name").text;
  Description description;
  description.name = escaped_utf8(name.empty() ? session.model.name : name);
  description.fingerprint = session.model.fingerprint;
  description.backend = session.backend;
  description.environment = environment_of(session);
  description.dimensions = escaped_utf8(session.dimensions);
  description.options = session.options;
  description.graph_variant = session.graph_variant;
  description.load_ns = session.load_ns;
  return description;
}

}  // namespace

bool prepare_captures(const opscope_preloaded& preloaded) noexcept {
  copy_tag = preloaded.copy_tag;
  prepare_warnings(preloaded);
  try {
    // Without Python, nothing could read a recording that is only in memory.
    if (read_settings(false).at("directory").is_valid) return true;
    warn("nothing is recorded, as OPSCOPE_DIRECTORY is not set. Set it to the recording folder");
  } catch (const std::bad_alloc&) {
    warn("nothing is recorded, as there is not enough memory");
  }
  return false;
}

std::unique_ptr<Capture> Capture::start(const SessionInfo& session,
                                        const std::vector<Attempt>& attempts) noexcept {
  try {
    const bool is_first = !has_started.exchange(true);
    const Settings settings = read_settings(is_first);
    if (is_first) watch_cpu_quota();
    auto capture = std::make_unique<Capture>();
    Description& description = capture->description_ = description_of(session, settings);
    const std::string& folder = capture->folder_ = settings.at("directory").text;
    if (folder.empty()) return nullptr;  // The application has removed the variable.
    auto storage = folder_at(folder, settings.at("folder_bytes").number);

    const LevelChoice choice = choose_level(session.backend, settings, attempts);
    if (choice.is_fallback) {
      warn(quoted(description.name) + " is recorded at level " + quoted(choice.level) + ", as " +
           choice.reason);
    }
    if (!choice.recorder) return nullptr;
    description.level = choice.level;
    description.reason = escaped_utf8(choice.reason);
    capture->recorder_ = choice.recorder;
    choice.recorder->store_in(std::move(storage), description);
    if (!capture->report_news() && is_first && is_on_a_disk(folder)) {
      warn("the recording folder " + quoted(folder) +
           " is on a disk: a stall of the disk can stall a run, and the steady writing wears flash "
           "memory. Use a memory-backed one, as under /dev/shm");
    }
    return capture;
  } catch (const std::bad_alloc&) {
    warn("a session is not recorded, as there is not enough memory");
  } catch (const std::exception& error) {
    warn(error.what());
  }
  return nullptr;
}

void Capture::set_description(Description description) noexcept {
  description_ = std::move(description);
  recorder_->set_description(description_);
}

Run* Capture::begin(std::string_view tag) noexcept {
  Run* const run = recorder_->begin();
  if (!run) return nullptr;
  char of_thread[OPSCOPE_TAG_BYTES];
  // Relaxed: it was set before the preloaded library got the entries that lead here.
  if (tag.empty()) tag = {of_thread, copy_tag.load(std::memory_order_relaxed)(of_thread)};
  if (!tag.empty()) run->set_tag(tag);
  return run;
}

void Capture::end(Run* run, Ticks end) noexcept {
  recorder_->end(run, end);
  if (recorder_->has_news()) report_news();
}

bool Capture::report_news() noexcept {
  bool has_no_file = false;
  try {
    for (const News& news : recorder_->take_news()) {
      has_no_file |= news.kind == News::kNotStored;
      const std::string what = news.kind == News::kFault
                                   ? " is recorded in part: "
                                   : " is not recorded in " + quoted(folder_) + ": ";
      warn(quoted(description_.name) + what + news.text);
    }
  } catch (const std::bad_alloc&) {
    // The news stay unsaid.
  }
  return has_no_file;
}

}  // namespace opscope::embedded
