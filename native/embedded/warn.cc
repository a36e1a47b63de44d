#include "embedded/warn.h"

#include <signal.h>
#include <unistd.h>

#include <cerrno>
#include <new>
#include <stdexcept>

namespace opscope::embedded {
namespace {

// If nobody reads standard error, a plain write would end the application with SIGPIPE.
void write_without_signal(const std::string& line) {
  sigset_t broken_pipe, before, pending;
  sigemptyset(&broken_pipe);
  sigaddset(&broken_pipe, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
  sigpending(&pending);
  if (write(STDERR_FILENO, line.data(), line.size()) < 0 && errno == EPIPE &&
      !sigismember(&pending, SIGPIPE)) {
    const timespec at_once{};
    sigtimedwait(&broken_pipe, nullptr, &at_once);
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

}  // namespace

void warn(std::string_view text) noexcept {
  try {
    constexpr const char* kDigits = "0123456789abcdef";
    std::string line = "opscope: ";
    for (const unsigned char byte : text) {
      if (byte >= ' ' && byte != 0x7f) {
        line += static_cast<char>(byte);
      } else {
        line += {'\\', 'x', kDigits[byte / 16], kDigits[byte % 16]};
      }
    }
    write_without_signal(line + '\n');
  } catch (const std::bad_alloc&) {
    // There is no memory even for the warning.
  }
}

std::string cause_of_exception() {
  try {
    throw;
  } catch (const std::bad_alloc&) {
    return "there is not enough memory";
  } catch (const std::exception& error) {
    return error.what();
  }
}

}  // namespace opscope::embedded
