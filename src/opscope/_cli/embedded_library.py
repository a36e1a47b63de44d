"""Finds the library that `opscope run --embedded` preloads. It is as quick as launch.py."""

import os
import sys

from opscope._errors import UsageError


def library_path() -> str | None:
    """Return None if this build of opscope has no such library."""
    # An editable install keeps what it has compiled in a second folder of the package.
    folders = sys.modules["opscope"].__path__
    paths = (os.path.abspath(os.path.join(each, "libopscope_preload.so")) for each in folders)
    return next(filter(os.path.isfile, paths), None)


def preloading_variables(environment: dict[str, str]) -> dict[str, str]:
    """Return the variables to change, so that the library is preloaded."""
    path = library_path()
    if path is None:
        raise UsageError(
            "this build of opscope cannot record with --embedded, as it has no hooks. "
            "Install opscope's wheel for Linux on x86-64 or aarch64"
        )
    if any(character in path for character in " :$"):
        raise UsageError(
            f"cannot preload {path!r}: LD_PRELOAD cannot hold a path with a space, a colon or "
            "a dollar sign. Install opscope in a folder whose path has none"
        )
    # Ours comes last, because an allocator or a sanitizer must be the first library.
    preloaded = environment.get("LD_PRELOAD", "").replace(":", " ").split()
    # Without this option, a program built with AddressSanitizer refuses any preloaded library.
    sanitizer_options = ["verify_asan_link_order=0", environment.get("ASAN_OPTIONS")]
    return {
        "LD_PRELOAD": ":".join(dict.fromkeys([*preloaded, path])),
        "ASAN_OPTIONS": ":".join(filter(None, sanitizer_options)),
    }
