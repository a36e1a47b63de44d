#include "embedded/canaries.h"

// Defines a function that returns a file's content. TFLite needs a model to be aligned.
#define EMBED(name, file)                                                                    \
  asm(".pushsection .rodata\n.balign 64\n" #name "_start:\n.incbin \"" OPSCOPE_BACKENDS file \
      "\"\n" #name "_end:\n.popsection");                                                    \
  extern "C" __attribute__((visibility("hidden"))) const char name##_start[], name##_end[];  \
  std::string_view opscope::embedded::name() {                                               \
    return {name##_start, static_cast<size_t>(name##_end - name##_start)};                   \
  }

EMBED(onnxruntime_canary, "/onnxruntime/canary.onnx")
EMBED(tflite_canary, "/tflite/canary.tflite")
