"""The two runtimes behind one interface, for the programs that run on both."""

import importlib

import numpy as np

X = np.array([[1, -2, 3, -4]], np.float32)


class _Runtime:
    def __init__(self, module_name):
        self.module = importlib.import_module(module_name)
        self.cls = getattr(self.module, self.class_name)
        self.models = importlib.import_module(self.models_module)
        self.model = self.models.chain()

    def new(self, cls=None, model=None):
        return (cls or self.cls)(**self.arguments(model or self.model))


class Onnx(_Runtime):
    kind, class_name, method = "onnxruntime", "InferenceSession", "run"
    models_module = "tests.models.onnx_models"
    inner = "_sess"

    def arguments(self, model):
        return {"path_or_bytes": model}

    def use(self, session, **keywords):
        return session.run(None, {"x": X}, **keywords)


class Tflite(_Runtime):
    kind, class_name, method = "tflite", "Interpreter", "invoke"
    models_module = "tests.models.tflite_models"
    inner = "_interpreter"

    def arguments(self, model):
        return {"model_content" if isinstance(model, bytes) else "model_path": model}

    def use(self, interpreter, **keywords):
        interpreter.allocate_tensors()
        interpreter.set_tensor(0, X)
        interpreter.invoke(**keywords)
        return interpreter.get_tensor(3)


def runtime_named(module_name):
    return (Onnx if module_name.startswith("onnxruntime") else Tflite)(module_name)
