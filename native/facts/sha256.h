// SHA-256, as FIPS 180-4 defines it. The embedded recorder may not depend on a library for it.
#pragma once

#include <string>
#include <string_view>

namespace opscope {

// Returns 64 hexadecimal digits.
std::string sha256(std::string_view message);

}  // namespace opscope
