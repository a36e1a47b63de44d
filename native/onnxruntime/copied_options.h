// Finds the key of a run that was started by `run_with_ortvaluevector`.
//
// A run's key is normally an address in its RunOptions. That function takes its RunOptions by
// value, so its kernels see a copy on the calling thread's stack. For such a run, the key is the
// address of a local variable in the calling frame. The copy lies a little below that address.
#pragma once

#include "memory/peek.h"
#include "recorder/recorder.h"

namespace opscope::onnxruntime {

// Call these before and after the run. `mark_frame` notes a fault if too many such runs are in
// flight.
void mark_frame(Address frame, Recorder& recorder) noexcept;
void unmark_frame(Address frame) noexcept;

// Returns the marked frame that lies just above a kernel's options. If there is no such frame, it
// returns `options` unchanged.
Address key_of_options(Address options) noexcept;

}  // namespace opscope::onnxruntime
