"""A session's metadata. A recording file holds it as JSON, so that other processes can read it."""

import json
from typing import Annotated

import msgspec

from opscope._errors import DamagedFileError
from opscope._profile.limits import MAX_LABEL_LENGTH
from opscope._profile.model_info import ModelInfo, WhyUnused
from opscope._profile.operator import TimedOn

_Natural = Annotated[int, msgspec.Meta(ge=0, lt=1 << 62)]


class Metadata(msgspec.Struct, kw_only=True):
    model: ModelInfo
    backend: str
    environment: dict[str, str | int | float | None]
    capture: str
    capture_reason: str
    sample_every: Annotated[int, msgspec.Meta(ge=1, lt=1 << 62)]
    timed_on: TimedOn = "host"
    load_ns: _Natural = 0
    dimensions: dict[str, tuple[_Natural | str | None, ...]] | None = None
    unused_providers: dict[str, WhyUnused] = {}
    options: dict[str, str] = {}
    # Only the files of opscope 0.2.0 have these three here. Later files have them in arrays.
    input_names: tuple[str, ...] = ()
    host: Annotated[str, msgspec.Meta(max_length=MAX_LABEL_LENGTH)] | None = None
    pid: _Natural | None = None

    @staticmethod
    def decode(content: bytes) -> "Metadata":
        # msgspec would reject the lone surrogates that a file's name can contain.
        try:
            return msgspec.convert(json.loads(content), Metadata)
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            raise DamagedFileError(str(error)) from error
