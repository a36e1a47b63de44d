"""TensorRT 10, TensorRT 11 and TensorRT-RTX, through NVIDIA's bindings and cuda-bindings."""
