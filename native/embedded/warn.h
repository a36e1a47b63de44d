// The warnings of the C++ half. The preloaded library writes them.
#pragma once

#include <string>
#include <string_view>

#include "embedded/entries.h"

namespace opscope::embedded {

void prepare_warnings(const opscope_preloaded& preloaded) noexcept;

// See `write_warning` in preload/preload.h.
void warn(std::string_view text) noexcept;

// Call this in a `catch`. Returns the exception's cause, in words for a warning.
std::string cause_of_exception();

}  // namespace opscope::embedded
