HAS_HOOKS = True

include "embedded_tag.pxi"
include "onnxruntime.pxi"
include "tflite.pxi"
include "tflite_micro.pxi"
