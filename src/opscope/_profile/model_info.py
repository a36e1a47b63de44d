"""What names a model and its surroundings. A process that only records imports this too."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

Environment = Mapping[str, str | int | float | None]
WhyUnused = Literal["not loaded", "no node", "failed"]
UnusedProviders = Mapping[str, WhyUnused]
"""The providers or delegates that a session asked for and does not use, each with the reason."""
RuntimeOptions = Mapping[str, str]
"""The runtime's options that advice looks at. An option that is not known has no entry.

optimization: "off", "basic", "extended" or "all". spinning, arena, xnnpack: "on" or "off".
"""


@dataclass(frozen=True, slots=True)
class MachinePeak:
    """The most that one thread of a machine did in a second, in a loop that does nothing else."""

    float32_flops: int
    int8_flops: int | None  # None if it has no instruction for products of 8-bit integers.
    memory_bytes: int  # Read from main memory.


@dataclass(frozen=True, slots=True)
class ModelInfo:
    """A model's name and fingerprint.

    The fingerprint is the size of the model's file and a hash of samples of its content. An
    imported profile has no fingerprint. Its name is the name of the imported file, unless that file
    names the model.
    """

    name: str
    fingerprint: str | None
