// Leads a Hook (hook.h) to an interpreter that takes no delegate of ours, such as the one inside
// LiteRT's CompiledModel. It replaces `init` in the registration of XNNPACK's kernel. This is for
// Python's entry. The preloaded library has native/preload/tflite.c for the same job.
#pragma once

#include <string>

#include "tflite/hook.h"

namespace opscope::tflite {

// Replaces `init` in each loaded library whose path starts with `folder`. The libraries must never
// be unloaded. The preloaded library then leaves them alone. Calling this again is harmless, but
// two threads must not call it at once. Returns how many libraries the process now watches.
size_t watch_xnnpack_in(const std::string& folder);

// From now on, `hook` enters each subgraph in which this thread makes a partition of XNNPACK, in a
// library that is watched. `hook` may be null. Returns the previous hook.
Hook* expect_partitions(Hook* hook) noexcept;

}  // namespace opscope::tflite
