"""Makes Python a host of ONNX Runtime's C API, which `opscope.patch` does not see."""

import ctypes


def load_model(library_path, model_path, calling=ctypes.CFUNCTYPE):
    """Return a function that runs a model from a scalar x to y. PYFUNCTYPE keeps the GIL."""
    word, at = ctypes.c_void_p, ctypes.byref
    library = ctypes.CDLL(library_path)
    library.OrtGetApiBase.restype = words = ctypes.POINTER(ctypes.c_size_t)
    api = ctypes.CFUNCTYPE(words, ctypes.c_int)(library.OrtGetApiBase()[0])(1)

    def make(slot, *arguments):
        made = word()
        function = calling(word, *[word] * (len(arguments) + 1))(api[slot])
        assert not function(*arguments, at(made))
        return made

    session = make(7, make(3, 4, b"host"), model_path.encode(), None)
    x = make(48, make(78), None, 0, 1)

    def run():
        make(9, session, None, at(ctypes.c_char_p(b"x")), at(x), 1, at(ctypes.c_char_p(b"y")), 1)

    return run
