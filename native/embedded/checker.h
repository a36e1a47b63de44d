// The body of the checker (checker/main.c), and what it tells the application.
#pragma once

#include <string_view>

namespace opscope::embedded {

// The checker writes kBegan once it has loaded the runtime, and then its verdict in one piece. That
// is kPassed and the layout's bytes, or kFailed and the cause. If it cannot load the runtime, it
// writes only the loader's message.
constexpr std::string_view kBegan = "opscope self-check began\n",
                           kPassed = "opscope self-check passed: ",
                           kFailed = "opscope self-check failed: ";

void run_self_check(const char* runtime, const char* level, void* library) noexcept;

}  // namespace opscope::embedded
