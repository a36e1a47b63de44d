// libopscope_preload.so, the half of the embedded recorder that is loaded into every process.
//
// It is plain C and links only libc. In a program with no runtime, it must do nothing that can be
// seen: no output, descriptor, thread, signal handler or allocation, and no change to errno or
// dlerror. docs/architecture.md describes the whole route.
#pragma once

#include "embedded/entries.h"
#include "preload/object.h"

// Each runtime's file defines one of these. It is called for every program and library, after the
// object's relocation and usually before its constructors. If the object holds the runtime, the
// function patches the runtime with wrappers.
//
// The loader makes these calls one at a time. After a dlclose, another object may start at the same
// address.
void onnxruntime_object_starts(const struct loaded_object* object);
void tflite_object_starts(const struct loaded_object* object);

// Whether OPSCOPE_DISABLE is set. Ask only after a runtime was found, because reading the
// environment is not safe while another thread changes it.
bool is_disabled(void);

// The functions of the C++ half, which the first call loads. Only wrappers may call this. It
// returns null if that half cannot be loaded or OPSCOPE_DISABLE is set. A wrapper then only
// forwards its call.
const struct opscope_entries* embedded(void);

// Writes "opscope: " and one line to standard error, unless the process has written that line
// before. Control characters are escaped. It raises no signal, and leaves errno as it is.
__attribute__((format(printf, 1, 2))) void write_warning(const char* format, ...);
