"""Where the files go: a folder, or an object store that pyarrow knows."""

import re
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
from pyarrow.fs import FileSystem

from opscope._errors import OpscopeError, UsageError, reason_of
from opscope._storage.atomic import replacing, sync

_URI = re.compile(
    r"(?P<scheme>[A-Za-z][A-Za-z0-9+.-]*:/+)(?:(?P<user>.*)@)?(?P<place>[^?]*)(?:\?(?P<query>.*))?",
    re.DOTALL,
)
# The values of other options may be secret, such as the parts of one of Azure's signatures.
_PLAIN_OPTIONS = ("endpoint_override", "region", "scheme")


class StoreError(OpscopeError):
    """The store did not take a file. It may do so later."""


class Store:
    """`name` is the URI without credentials and options. No message has more of it than that."""

    def __init__(self, uri: str) -> None:
        self._uri = self.name = uri
        self._secrets: list[str] = []
        self._remote: tuple[FileSystem, str] | None = None
        self._folder: Path | None = None
        if not uri:
            raise UsageError("--to is empty: give a folder, or a URI such as s3://bucket/prefix")
        if not (parts := _URI.fullmatch(uri)):
            self._folder = Path(uri)
            return
        if not uri.startswith("file:"):
            self._hide_secrets(parts)
        try:
            system, path = self._connect()
        except OSError:
            return  # pyarrow may ask for a bucket's region. The first upload tries again.
        except (pa.ArrowException, ValueError) as error:
            raise UsageError(
                f"cannot ship to {self.name}: {self._reason(error)}; "
                "give a folder, or a URI such as s3://bucket/prefix"
            ) from None
        if system.type_name == "local":
            self._folder = Path(path)

    def _hide_secrets(self, parts: re.Match[str]) -> None:
        user = parts["user"] or ""
        if re.search("[/?#]", user):
            # pyarrow would take a part of the secret for the bucket's name, and send it out.
            raise UsageError(
                "--to has an @ after a /, ? or #. In credentials, write those three as %2F, %3F "
                "and %23. Anywhere else, write @ as %40"
            )
        self.name = parts["scheme"] + parts["place"]
        options = (option.partition("=") for option in (parts["query"] or "").split("&"))
        values = [value for name, _, value in options if name not in _PLAIN_OPTIONS]
        # A short value, such as `true`, is no secret, and would match parts of other words.
        found = [*user.split(":", 1), *(value for value in values if len(value) > 5)]
        self._secrets = sorted({*found, *map(unquote, found)} - {""}, key=len, reverse=True)

    def _reason(self, error: Exception) -> str:
        reason = reason_of(error).replace(self._uri, self.name)
        for secret in self._secrets:
            reason = reason.replace(secret, "***")
        return reason

    def _connect(self) -> tuple[FileSystem, str]:
        self._remote = self._remote or FileSystem.from_uri(self._uri)
        return self._remote

    def put(self, folder: str, name: str, content: pa.Buffer) -> None:
        """Write a file, or replace it. Readers never see a part of it."""
        try:
            if self._folder is not None:
                _put_in_folder(self._folder / folder / name, content)
                return
            system, root = self._connect()
            # An object appears only when its upload is complete.
            with system.open_output_stream(f"{root.rstrip('/')}/{folder}/{name}") as stream:
                stream.write(content)
        except (OSError, pa.ArrowException) as error:
            raise StoreError(f"cannot write to {self.name}: {self._reason(error)}") from None


def _put_in_folder(target: Path, content: pa.Buffer) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    # Engines skip this name. It is the same at each try, so a kill leaves nothing behind for good.
    temporary = target.with_name(f".{target.stem}.tmp")
    temporary.unlink(missing_ok=True)
    with replacing(target, temporary, mode=0o666) as file:
        file.write(content)
        sync(file)
