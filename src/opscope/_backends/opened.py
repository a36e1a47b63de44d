"""What a backend's `open_model` returns to a Session."""

from collections.abc import Callable
from dataclasses import dataclass

from opscope._capture.capture import Capture
from opscope._inputs import InputRules
from opscope._native import Runner


@dataclass(frozen=True)
class OpenedModel:
    rules: InputRules  # Checks the arguments of `Session.run`.
    runner: Runner  # Executes and records each run. See _binding/session.pxi.
    capture: Capture  # Holds the recorder, and takes snapshots.
    reset_state: Callable[[], None]
