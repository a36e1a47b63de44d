"""What the tests of `opscope ship` share."""

import contextlib
import re
import signal
import time

import duckdb
import pytest

import opscope
from opscope._cli.main import main
from tests.backends_under_test import X
from tests.following import OPSCOPE, started
from tests.fuzz.blocks import arrays
from tests.support import ROOT

TABLES = ("runs", "slow_runs", "minutes")
DOCS_URI = "s3://my-bucket/opscope"
# No test may ask a cloud's metadata service for credentials or a region.
NO_CLOUD = {"AWS_EC2_METADATA_DISABLED": "true", "AWS_DEFAULT_REGION": "us-east-1"}


def docs_sql():
    """The blocks of docs/fleet.md: DuckDB's views, Spark's views, and the queries by heading."""
    page = (ROOT / "docs" / "fleet.md").read_text(encoding="utf-8")
    start, *sections = page.partition("\n## SQL\n")[2].split("\n### ")
    block = re.compile(r"```sql\n(.*?)```", re.DOTALL)
    queries = {each.partition("\n")[0]: block.search(each)[1] for each in sections}
    return *block.findall(start), queries


def views_over(store, statements):
    """The docs' statements with the store's path, for the tables that have a file."""
    lines = statements.replace(DOCS_URI, str(store)).splitlines()
    return [line for line, table in zip(lines, TABLES, strict=True) if files_in(store, table)]


def files_in(store, table):
    return sorted(store.glob(f"v1/{table}/*/*/*.parquet"))


def duckdb_over(store):
    """Return a function that runs a query in DuckDB, and returns its rows as dictionaries."""
    connection = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
    for statement in views_over(store, docs_sql()[0]):
        connection.execute(statement)
    return lambda query: connection.sql(query).to_arrow_table().to_pylist()


def run_tagged(session, tags, inputs=X):
    for tag in tags:
        with opscope.tag(str(tag)):
            session.run(inputs)


def move_minutes(folder, minutes, pattern="*.opscope"):
    """Make the slots' histories so many minutes older. A session that takes one over sees it."""
    for path in folder.glob(pattern):
        with path.open("r+b") as file:
            content = file.read()
            ((*_, stride, offset, count),) = [x for x in arrays(content) if x[0] == "minute.number"]
            for at in range(offset, offset + count * stride, stride):
                if number := int.from_bytes(content[at : at + 8], "little"):
                    file.seek(at)
                    file.write((number - minutes).to_bytes(8, "little"))


def early_in_a_minute():
    """Wait until the next three seconds are in one minute, and return its number."""
    if (left_s := 60 - time.time() % 60) < 3:
        time.sleep(left_s + 0.1)
    return int(time.time() // 60)


class Shipping:
    """A recording folder, with a spool and a store for it."""

    def __init__(self, folder, scratch):
        self.folder, self.spool, self.store = folder, scratch / "spool", scratch / "store"

    def arguments(self, *flags, to=None):
        words = ["ship", self.folder, "--to", to or self.store, "--spool", self.spool, *flags]
        return list(map(str, words))

    def once(self, *flags, to=None, status=0):
        assert main(self.arguments("--once", *flags, to=to)) == status

    @contextlib.contextmanager
    def sidecar(self, *flags, to=None):
        with started(*OPSCOPE, *self.arguments(*flags, to=to), env=NO_CLOUD) as process:
            if not process.stdout.readline().startswith("Shipping "):
                pytest.fail(process.stderr.read())
            yield process

    def sql(self, query):
        return duckdb_over(self.store)(query)

    def column(self, query):
        return [value for row in self.sql(query) for value in row.values()]

    def tags(self):
        if not files_in(self.store, "runs"):
            return []
        return sorted(map(int, self.column("SELECT tag FROM runs")))

    def counted(self):
        """The runs that `minutes` counts, and how many of them it says were missed."""
        query = "SELECT sum(calls) a, sum(missed_runs) b FROM minutes WHERE operator IS NULL"
        return tuple(self.column(query))


def stop(process, status=0):
    """Send SIGTERM, and return the standard error."""
    process.send_signal(signal.SIGTERM)
    _, errors = process.communicate(timeout=60)
    assert process.returncode == status, errors
    return errors
