// Facts about the machine and the process, most of them for a session's description.
#pragma once

#include <cstdint>
#include <string>

namespace opscope {

// The physical cores of the whole machine, including those that this process may not use.
uint64_t physical_cores();

}  // namespace opscope
