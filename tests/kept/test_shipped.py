"""Tables and spools of earlier versions. If one fails, mend the shipper and never the files."""

from pathlib import Path

import pytest

from tests.backends_under_test import ONNX, installed
from tests.kept import shipped

KEPT = sorted(Path(__file__).parent.glob("*/shipped"))


@pytest.mark.parametrize(
    "kept", [None, *KEPT], ids=lambda kept: kept.parent.name if kept else "now"
)
def test_shipping_goes_on_where_a_version_has_stopped(kept, tmp_path):
    if kept is None:  # What the next release will keep.
        installed(ONNX)
        shipped.write(kept := tmp_path / "shipped")
    shipped.check(kept, tmp_path / "work")
