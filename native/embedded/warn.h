// The embedded recorder's only output.
#pragma once

#include <string>
#include <string_view>

namespace opscope::embedded {

// Writes "opscope: " and one line to standard error. Control characters are escaped.
void warn(std::string_view text) noexcept;

// Call this in a `catch`. Returns the exception's cause, in words for a warning.
std::string cause_of_exception();

}  // namespace opscope::embedded
