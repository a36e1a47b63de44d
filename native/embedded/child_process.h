// Runs a program without the application noticing. The application gets no SIGCHLD, has no new
// child to wait for, and gets no new descriptor.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace opscope::embedded {

struct ChildResult {
  std::string output;         // What the program wrote to OPSCOPE_VERDICT_DESCRIPTOR.
  std::optional<int> status;  // From waitpid. It is empty if it was lost.
  bool has_timed_out;
};

// `command[0]` is the program's path. Its standard streams are /dev/null. It is killed when the
// time is up. Throws std::system_error if it cannot start.
ChildResult run_child(const std::vector<std::string>& command,
                      const std::vector<std::string>& environment, int time_limit_s);

}  // namespace opscope::embedded
