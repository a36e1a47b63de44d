"""`Session`, the one way to run a model on any runtime.

Creating a Session continues in _backends/opening.py, which loads the model and hooks it.
`Session.run` is inherited from `SessionCore`, in _binding/session.pxi. `Session.profile` continues
in `Capture.profile`, in _capture/capture.py.
"""

import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from opscope._arguments import is_whole
from opscope._backends.model_file import read_model
from opscope._backends.opening import open_backend
from opscope._capture.capture import RecorderControls
from opscope._capture.sessions import live_captures
from opscope._capture.settings import Recording, resolve
from opscope._errors import UsageError
from opscope._native import SessionCore, attach_runner, detach_runner
from opscope._profile.tensor_spec import TensorSpec

if TYPE_CHECKING:
    from opscope._api.profile import Profile

MAX_THREADS = 1024


class Session(SessionCore):
    """A model that is ready to run, with every operator timed. It is safe to use from many threads.

    `model` is a path or the file's bytes. `backend` is "onnxruntime", "tflite", "tflite-micro" or
    "tensorrt". By default, the backend is chosen from the file's content. `threads` is how many
    threads the runtime may use in one run. `options` are the options of that backend.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | bytes,
        *,
        backend: str | None = None,
        threads: int | None = None,
        options: Mapping[str, Any] | None = None,
        recording: Recording | None = None,
    ) -> None:
        if threads is not None and not (is_whole(threads) and 1 <= threads <= MAX_THREADS):
            raise UsageError(
                f"threads must be a whole number from 1 to {MAX_THREADS}, not {threads!r}"
            )
        if not isinstance(options, Mapping | None):
            raise UsageError(f"options must be a mapping, not {options!r}")
        settings = resolve(recording)
        opened = open_backend(
            backend, read_model(model), threads and int(threads), options or {}, settings
        )
        self._model_rules = opened.rules
        self._capture = opened.capture
        self._reset_state: Callable[[], None] | None = opened.reset_state
        attach_runner(self, opened.runner, opened.rules)

    @property
    def inputs(self) -> tuple[TensorSpec, ...]:
        return self._model_rules.inputs

    @property
    def outputs(self) -> tuple[TensorSpec, ...]:
        return self._model_rules.outputs

    @property
    def recorder(self) -> RecorderControls:
        """The recorder's controls: `pause()`, `resume()` and `clear()`."""
        return self._capture.controls

    def profile(self, since: int | None = None) -> "Profile":
        """Return a snapshot of what has been recorded. Recording continues.

        If `since` is a run's id, the profile's `runs` holds only the runs after that run.
        """
        return self._capture.profile(since)

    def reset_state(self) -> None:
        """Reset the state that a model keeps between runs. What was recorded is kept."""
        reset = self._reset_state
        if reset is None:
            raise self._model_rules.closed()
        reset()

    def close(self) -> None:
        """Free the model, once the runs in flight have ended. `profile()` still works."""
        self._reset_state = None
        detach_runner(self)

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def profiles() -> "list[Profile]":
    """Return a snapshot of every session that is alive in this process, oldest session first."""
    return [capture.profile() for capture in live_captures()]
