// What the self-check must have recorded of the canary (scripts/make_canaries.py). Python's check
// and the check through the C API both end here.
#pragma once

#include "onnxruntime/layout.h"
#include "recorder/recorder.h"

namespace opscope::onnxruntime {

// `recorder` has recorded two runs of a hooked canary: first with its flag set, then without it.
// Throws std::runtime_error unless it holds the right operators, events and inputs. If only the
// operators' outputs are wrong, this sets `value_starts` to 0, as everything else works without it.
void judge_canary(Recorder& recorder, Layout& layout);

}  // namespace opscope::onnxruntime
