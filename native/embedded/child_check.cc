#include "embedded/child_check.h"

namespace opscope::embedded {

std::string checked_layout(const std::string&, const void*, const std::string&) {
  throw std::runtime_error("this build is untested");
}

int check_in_child(int, char**) noexcept { return 1; }

}  // namespace opscope::embedded
