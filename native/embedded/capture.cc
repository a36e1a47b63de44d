#include "embedded/capture.h"

namespace opscope::embedded {

std::unique_ptr<Capture> Capture::start(const SessionInfo&, const std::vector<Attempt>&) noexcept {
  return nullptr;
}
void Capture::set_description(Description) noexcept {}
Run* Capture::begin(std::string_view) noexcept { return nullptr; }
void Capture::end(Run*, Ticks) noexcept {}
void warn(std::string_view) noexcept {}
void take_tags_from(const opscope_preloaded&) {}

}  // namespace opscope::embedded
