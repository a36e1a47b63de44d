"""TFLite, from the package ai-edge-litert, tflite-runtime or TensorFlow."""
