"""Real execution providers. They need packages of their own, so `make matrix` runs these tests."""

import os

import pytest


@pytest.fixture(autouse=True)
def _only_in_its_row(request):
    provider = request.module.__name__.rpartition("_")[2]
    if os.environ.get("TEST_PROVIDER") != provider:
        pytest.skip(f"needs the row {provider} of `make matrix`")
