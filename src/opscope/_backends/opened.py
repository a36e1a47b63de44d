"""What a backend's `open_model` hands to a Session."""

from collections.abc import Callable
from dataclasses import dataclass

from opscope._capture.capture import Capture
from opscope._inputs import InputRules
from opscope._native import Runner


@dataclass(frozen=True)
class OpenedModel:
    rules: InputRules
    runner: Runner
    capture: Capture
    reset_state: Callable[[], None]
