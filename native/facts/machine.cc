#include "facts/machine.h"

#include <thread>

namespace opscope {

uint64_t physical_cores() { return std::thread::hardware_concurrency(); }

}  // namespace opscope
