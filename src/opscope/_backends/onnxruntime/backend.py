"""The ONNX Runtime backend of Session. `open_model` loads a model, and attachment.py hooks it."""

import copy
import re
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from opscope import _native
from opscope._backends.model_file import ModelFile
from opscope._backends.onnxruntime import canaries as canaries  # See `Runtime.canaries`.
from opscope._backends.onnxruntime.attachment import Attachment
from opscope._backends.onnxruntime.runtime import has_global_pool, installed_module, threads_for
from opscope._backends.opened import OpenedModel
from opscope._backends.wrapping import Unrecorded
from opscope._capture.fingerprint import Model
from opscope._capture.settings import Settings
from opscope._descriptors import ONNX_MODEL, ORT_MODEL
from opscope._errors import UsageError
from opscope._inputs import InputRules
from opscope._profile.tensor_spec import TensorSpec, onnx_dtype

OPTIONS = ("providers", "provider_options", "session_options")

_module = installed_module()
_options_locks: "WeakKeyDictionary[Any, threading.Lock]" = WeakKeyDictionary()


@contextmanager
def _with_threads(session_options: Any, threads: int | None) -> Iterator[None]:
    """Set the thread count in `session_options` for the length of a `with` block.

    SessionOptions cannot be copied, so the user's object is changed and then restored. A lock lets
    only one thread at a time do that.
    """
    if threads is None:
        yield
        return
    with _options_locks.setdefault(session_options, threading.Lock()):
        own = session_options.intra_op_num_threads
        session_options.intra_op_num_threads = threads
        try:
            yield
        finally:
            session_options.intra_op_num_threads = own


class _Session(Unrecorded, _module.InferenceSession):  # type: ignore[misc, name-defined]
    attachment: Attachment

    def __init__(self, model: ModelFile, threads: int | None, options: Mapping[str, Any]) -> None:
        source, session_options = _source_and_options(model, options.get("session_options"))
        if threads and threads_for(_module, session_options) is None:
            raise UsageError(
                "the session runs on ONNX Runtime's global thread pool: leave `threads` out"
            )
        # The runtime would treat each character of a string as a provider.
        if isinstance(providers := options.get("providers"), str):
            raise UsageError(f"providers must be a list, as in [{providers!r}]")
        self._threading = session_options, threads
        with _with_threads(*self._threading):
            super().__init__(source, session_options, providers, options.get("provider_options"))

    def set_providers(self, providers: Any = None, provider_options: Any = None) -> None:
        """Switch providers and hook again. The runtime calls this if a provider fails a run."""
        rebuild = partial(super().set_providers, providers, provider_options)
        with _with_threads(*self._threading):
            self.attachment.set_providers(self, providers, rebuild)


def _spec(entry: Any) -> TensorSpec:
    tensor = re.fullmatch(r"tensor\((\w+)\)", entry.type)
    if not tensor:
        return TensorSpec(entry.name, entry.type, None)
    shape = tuple(size if isinstance(size, int) and size >= 0 else None for size in entry.shape)
    return TensorSpec(entry.name, onnx_dtype(tensor[1]), shape)


def _source_and_options(model: ModelFile, users_options: Any) -> tuple[Model, Any]:
    """Return the model source and the SessionOptions to create the session with.

    The runtime normally chooses between the ONNX and ORT formats by the file's name. These values
    make it use the format that the file's content has.
    """
    if users_options is None:
        options = _module.C.SessionOptions()
        options.add_session_config_entry(
            "session.load_model_format", (model.format or ONNX_MODEL).name
        )
        if has_global_pool(_module):
            options.use_per_session_threads = False
        return model.source, options
    if not isinstance(users_options, _module.C.SessionOptions):
        raise UsageError(
            f"session_options must be an onnxruntime.SessionOptions, not {users_options!r}"
        )
    # A config entry could not be removed from the user's options afterwards. So if the file's name
    # suggests the wrong format, pass the file's bytes instead.
    source = model.source
    if isinstance(source, str) and source.lower().endswith(".ort") != (model.format == ORT_MODEL):
        source = Path(source).read_bytes()
    return source, users_options


def _runner(session: _Session) -> _native.Runner:
    attachment = session.attachment
    inputs = (*session.get_inputs(), *session.get_overridable_initializers())
    # If an output is also an input, some versions return the caller's own memory, so it is copied.
    echoed = {entry.name for entry in inputs} & {entry.name for entry in session.get_outputs()}
    can_fall_back = session.get_providers() != ["CPUExecutionProvider"]
    if not (can_fall_back or attachment.is_parallel or echoed):
        # The runtime's Python layer adds nothing here, so call its C++ session directly. That call
        # is a microsecond faster with RunOptions than with None.
        return _native.OnnxRuntimeRunner(
            attachment.recorder, session._sess.run, _module.C.RunOptions()
        )

    def run(names: list[str], feed: dict[str, Any], run_options: None) -> list[Any]:
        values = attachment.record(partial(session.run, names, feed), feed, None)
        return [
            copy.deepcopy(value) if name in echoed else value
            for name, value in zip(names, values, strict=True)
        ]

    # `run` does the recording, so the runner gets a Recorder that records nothing.
    return _native.OnnxRuntimeRunner(_native.Recorder(), run, None)


def open_model(
    model: ModelFile, threads: int | None, options: Mapping[str, Any], settings: Settings
) -> OpenedModel:
    started = time.perf_counter_ns()
    session = _Session(model, threads, options)
    load_ns = time.perf_counter_ns() - started
    session.attachment = Attachment(_module, session, settings, load_ns, options.get("providers"))
    optional = [entry for entry in session.get_inputs() if entry.type.startswith("optional")]
    rules = InputRules(
        inputs=tuple(map(_spec, session.get_inputs())),
        outputs=tuple(map(_spec, session.get_outputs())),
        optional=tuple(map(_spec, (*optional, *session.get_overridable_initializers()))),
        scalars_may_have_any_rank=True,
        takes_byte_strings=False,
    )
    # The runtime keeps no state between runs.
    return OpenedModel(
        rules, _runner(session), session.attachment.capture, reset_state=lambda: None
    )
