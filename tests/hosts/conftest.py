"""Real programs that embed a runtime. `make matrix` installs each, and runs its file of tests."""

import os
import socket

import pytest


@pytest.fixture(autouse=True)
def _only_in_its_row(request):
    row = request.path.stem.removeprefix("test_").replace("_", "-")
    if os.environ.get("TEST_HOST") != row:
        pytest.skip(f"needs the row {row} of `make matrix`")
    # Some hosts hold a logging address. So import a host only inside a test or in its child.
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.fail("a host runs only without a network: start pytest under `unshare -rn`")


@pytest.fixture
def note_runtime(record_property):
    """Call this with a profile, to put its runtime and level into the row's line of the docs."""

    def note(profile):
        parts = (profile.environment[key] for key in ("runtime", "runtime_version"))
        runtime = " ".join(filter(None, parts))
        record_property("runtime", f"{runtime}: `{profile.capture}`")

    return note
