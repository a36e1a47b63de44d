#include "embedded/child_check.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <system_error>

#include "embedded/checker.h"
#include "embedded/child_process.h"
#include "embedded/entries.h"
#include "embedded/library_files.h"
#include "embedded/verdict_cache.h"
#include "facts/fingerprint.h"
#include "recorder/fork_guard.h"

namespace opscope::embedded {
namespace {

constexpr int kTimeLimitS = 30;  // The check takes well under a second, unless it hangs.

bool starts_with(const std::string& text, std::string_view start) {
  return text.rfind(start, 0) == 0;
}

std::string failure(const std::string& cause) { return std::string(kFailed) + cause; }

std::vector<std::string> checker_environment() {
  std::vector<std::string> variables = {"ORT_DISABLE_TELEMETRY=1"};
  for (char** entry = environ; entry && *entry; ++entry) {
    if (!starts_with(*entry, "LD_PRELOAD=")) variables.push_back(*entry);
  }
  return variables;
}

// These signals come from outside the child, for example from the out-of-memory killer.
bool was_stopped(const ChildResult& child) {
  const int by = child.status && WIFSIGNALED(*child.status) ? WTERMSIG(*child.status) : 0;
  return !child.has_timed_out && (by == SIGKILL || by == SIGTERM || by == SIGINT || by == SIGHUP);
}

std::string how_it_ended(const ChildResult& child) {
  if (child.has_timed_out) return "did not finish within " + std::to_string(kTimeLimitS) + " s";
  if (!child.status) return "crashed";
  const int status = *child.status;
  return "crashed (" +
         (WIFSIGNALED(status) ? strsignal(WTERMSIG(status))
                              : "exit status " + std::to_string(WEXITSTATUS(status))) +
         ')';
}

struct Outcome {
  std::string verdict;
  bool is_about_the_build;  // If not, the verdict is not cached on disk.
};

Outcome ask_checker(const std::vector<std::string>& command) {
  const std::string process = "the self-check's process ";
  ChildResult child;
  try {
    child = run_child(command, checker_environment(), kTimeLimitS);
  } catch (const std::system_error& error) {
    return {failure(process + "could not start: " + command[0] + ": " + error.what()), false};
  }
  const bool has_begun = starts_with(child.output, kBegan);
  const std::string said = child.output.substr(has_begun ? kBegan.size() : 0);
  if (said.empty()) {
    return {failure(process + how_it_ended(child)), has_begun && !was_stopped(child)};
  }
  if (!has_begun) return {failure(process + "could not load the runtime: " + said), false};
  return {said, true};
}

// A check can fail because of limits that it inherits. That says nothing of other processes.
std::string limits() {
  std::string text;
  for (const auto resource : {RLIMIT_NOFILE, RLIMIT_AS, RLIMIT_DATA, RLIMIT_STACK}) {
    rlimit limit{};
    getrlimit(resource, &limit);
    text += ' ' + std::to_string(limit.rlim_cur);
  }
  return text;
}

std::string verdict_on(const std::string& runtime, const loaded_object& library,
                       const std::string& level) {
  if (library.position == 0) {
    return failure("the runtime is a part of the program itself, so it cannot be checked");
  }
  const std::string path = path_of(library);
  if (!is_unchanged_on_disk(library)) {
    return failure(path + " was replaced or removed after it was loaded, so it cannot be checked");
  }
  loaded_object own;
  if (!object_at(&kTimeLimitS, &own) || !is_unchanged_on_disk(own)) {
    return failure("opscope was replaced or removed after it was loaded");
  }
  const std::string own_path = path_of(own);
  const std::string key = runtime + ' ' + level + ' ' + fingerprint_of_file(path) + ' ' +
                          fingerprint_of_file(own_path) + identity_of(library) + identity_of(own) +
                          limits();
  if (const auto verdict = cached_verdict(key)) return *verdict;

  const std::string checker = own_path.substr(0, own_path.rfind('/')) + "/" OPSCOPE_CHECKER_FILE;
  std::vector<std::string> command = {checker, runtime, level, own_path};
  for (const std::string& needed : dependencies_of(library)) command.push_back(needed);
  command.push_back(path);
  const Outcome outcome = ask_checker(command);
  if (outcome.is_about_the_build) cache_verdict(key, outcome.verdict);
  return outcome.verdict;
}

// Lets one thread at a time check. A mutex would stay locked in the child of a fork, or would make
// the fork wait for the check.
class Turn {
 public:
  Turn() {
    while (holder_.exchange(ForkGuard::process()) == ForkGuard::process()) usleep(1000);
  }
  ~Turn() { holder_ = 0; }

 private:
  static inline std::atomic<uint64_t> holder_{0};
};

// This process's verdicts. An entry is whole before it joins the list, so a fork can come any time.
struct Known {
  std::string key, verdict;
  const Known* next;
};
std::atomic<const Known*> known{nullptr};

}  // namespace

std::string checked_layout(const std::string& runtime, const void* address,
                           const std::string& level) {
  loaded_object library;
  if (!object_at(address, &library)) throw std::runtime_error("the runtime is in no library");
  const std::string key = runtime + ' ' + level + ' ' + library.path + ' ' + identity_of(library);
  const Turn turn;
  const Known* entry = known;
  while (entry && entry->key != key) entry = entry->next;
  if (!entry) known = entry = new Known{key, verdict_on(runtime, library, level), known};
  const bool has_passed = starts_with(entry->verdict, kPassed);
  const std::string rest = entry->verdict.substr(has_passed ? kPassed.size() : kFailed.size());
  if (!has_passed) throw std::runtime_error(rest);
  return rest;
}

}  // namespace opscope::embedded
