"""A session's metadata. A recording file holds it as JSON, so that other processes can read it."""

import json
import os
import platform
from typing import Annotated

import msgspec

from opscope._errors import DamagedFileError
from opscope._profile.data import ModelInfo
from opscope._profile.limits import MAX_LABEL_LENGTH
from opscope._profile.operator import TimedOn
from opscope._words import well_formed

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
    input_names: tuple[str, ...] = ()
    host: Annotated[str, msgspec.Meta(max_length=MAX_LABEL_LENGTH)] = ""
    pid: _Natural = 0

    def here(self) -> "Metadata":
        """Return a copy with this process's host name and pid. The pid changes after a fork."""
        return msgspec.structs.replace(self, host=well_formed(platform.node()), pid=os.getpid())

    # These two methods use `json`, because msgspec rejects the lone surrogates that a file's name
    # can contain.

    def encode(self) -> bytes:
        return json.dumps(msgspec.to_builtins(self)).encode()

    @staticmethod
    def decode(content: bytes) -> "Metadata":
        try:
            return msgspec.convert(json.loads(content), Metadata)
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            raise DamagedFileError(str(error)) from error
