#include "embedded/warn.h"

#include <atomic>
#include <new>
#include <stdexcept>

namespace opscope::embedded {
namespace {

// It stays null in the checker, which has no standard error.
std::atomic<void (*)(const char*, ...)> write_warning{nullptr};

}  // namespace

void prepare_warnings(const opscope_preloaded& preloaded) noexcept {
  write_warning = preloaded.write_warning;
}

void warn(std::string_view text) noexcept {
  if (const auto write = write_warning.load()) {
    write("%.*s", static_cast<int>(text.size()), text.data());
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
