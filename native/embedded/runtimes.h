// What each runtime's file in this folder defines.
#pragma once

#include <string>

#include "embedded/entries.h"
#include "preload/object.h"

namespace opscope::embedded {

extern const opscope_onnxruntime_entries onnxruntime_entries;
extern const opscope_tflite_entries tflite_entries;

// The self-checks, which run only in the checker. That has loaded `library` with dlopen, and has
// not patched it, because the checker runs without the preloaded library.
//
// Each returns the layout that the hook of `level` needs, or throws. The layout goes to other
// processes, so it must hold no address. See `bytes_of` in child_check.h.
std::string check_onnxruntime(const loaded_object& library, const std::string& level);
std::string check_tflite(const loaded_object& library, const std::string& level);

}  // namespace opscope::embedded
