"""What `opscope ship` leaves behind, for later versions: tables in a store, and a spool.

`write` makes the folder `shipped` of a release, and `check` goes on from such a folder.
"""

import json
import lzma
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import pyarrow.parquet as pq

from opscope._ship import tables
from opscope._ship.spool import Spool
from tests.backends_under_test import ONNX, loop_inputs
from tests.ship.shipping import TABLES, Shipping, docs_sql, files_in, run_tagged


def write(target):
    """Ten runs each are stored, sealed, only spooled, and only in the slot."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        work = Path(name)
        shipping = Shipping(work / "recording", work)
        session = ONNX.session("loop", name="loop", directory=shipping.folder, buffer_events=256)
        run_tagged(session, range(10), loop_inputs(2))
        shipping.once()
        run_tagged(session, range(10, 20), loop_inputs(2))
        shipping.once(to="/dev/null/store", status=2)
        run_tagged(session, range(20, 30), loop_inputs(2))
        with mock.patch.object(Spool, "seal"):
            shipping.once(to="/dev/null/store", status=2)
        run_tagged(session, range(30, 40), loop_inputs(2))
        profile = session.profile()
        expected = {
            "duration_ns": [run.duration_ns for run in profile.runs],
            "self_ns": {each.name: each.self_ns for each in profile.operators},
        }
        (work / "expected.json").write_text(json.dumps(expected))
        for path in filter(Path.is_file, work.rglob("*")):
            kept = target / f"{path.relative_to(work)}.xz"
            kept.parent.mkdir(parents=True, exist_ok=True)
            kept.write_bytes(lzma.compress(path.read_bytes()))


def check(kept, work):
    shutil.copytree(kept, work)
    for path in list(work.rglob("*.xz")):
        path.with_suffix("").write_bytes(lzma.decompress(path.read_bytes()))
        path.unlink()
    shipping = Shipping(work / "recording", work)
    for table in TABLES:
        for path in files_in(shipping.store, table):
            old = list(pq.read_schema(path))
            assert list(tables.SCHEMAS[table])[: len(old)] == old, "a column has changed"

    shipping.once()
    expected = json.loads((work / "expected.json").read_text())
    assert (shipping.tags(), shipping.counted()) == (list(range(40)), (40, 0))
    assert (
        shipping.column("SELECT duration_ns FROM runs ORDER BY run_id") == expected["duration_ns"]
    )
    own = "SELECT operator, sum(self_ns) FROM minutes WHERE operator IS NOT NULL GROUP BY ALL"
    assert dict(map(dict.values, shipping.sql(own))) == expected["self_ns"]
    slow = shipping.column("SELECT run_id FROM slow_runs")
    assert len(slow) == len(set(slow)) > 0
    for query in docs_sql()[2].values():
        assert shipping.sql(query.replace("current_date - 7", "DATE '2000-01-01'"))
