"""The two tables of columns are the only place where a run's or an operator's field is declared."""

import json
import shutil
from pathlib import Path

import opscope
from opscope import _native
from opscope._profile.operator import OPERATOR_COLUMNS
from opscope._profile.run_table import RUN_COLUMNS
from scripts.make_schema import schema
from tests.profiles import kept_profile
from tests.schema import SCHEMA
from tests.support import run_python

# The edits that docs/architecture.md asks for, as a file, a line in it, and a line to add after it.
EDITS = [
    (
        "_profile/run_table.py",
        "    cpu_ns: Annotated[Column, RunKind.OPTIONAL_NUMBER]",
        "    queue_ns: Annotated[Column, RunKind.OPTIONAL_NUMBER, AddedIn(1)]",
    ),
    ("_profile/runs.py", "    cpu_ns: int | None", "    queue_ns: int | None"),
    (
        "_profile/operator.py",
        "    sources: Annotated[tuple[str, ...], OperatorKind.TEXTS] = ()",
        "    retries: Annotated[int | None, OperatorKind.OPTIONAL_INTEGER, AddedIn(1)] = None",
    ),
    ("_profile/operator.py", "    self_ns: int", "    retries: int | None = None"),
]
PROGRAM = """
    import json, sys
    package, old, new = sys.argv[1:]
    # An editable install has a finder of its own, which would load the checkout.
    sys.meta_path[:] = [each for each in sys.meta_path if "opscope" not in type(each).__module__]
    sys.path.insert(0, package)
    import opscope
    from scripts.make_schema import schema

    merged = json.loads(opscope.merge([opscope.load(new), opscope.load(old)]).to_json())
    definitions = schema()["$defs"]
    print(json.dumps({
        "old": [opscope.load(old).runs[0].queue_ns, opscope.load(old).operators[0].retries],
        "new": [opscope.load(new).runs[1].queue_ns, opscope.load(new).operators[0].retries],
        "merged": [merged["runs"]["queue_ns"], [each["retries"] for each in merged["operators"]]],
        "optional": [
            sorted(definitions[name]["properties"].keys() - definitions[name]["required"])
            for name in ("SavedRuns", "SavedOperator")
        ],
    }))
"""


def test_a_new_column_is_read_merged_written_and_described_without_other_edits(tmp_path):
    package = tmp_path / "copy" / "opscope"
    shutil.copytree(Path(opscope.__file__).parent, package)
    shutil.copy(_native.__file__, package)
    for name, line, added in EDITS:
        code = (package / name).read_text()
        assert code.count(line + "\n") == 1
        code = code.replace(line + "\n", f"{line}\n{added}\n")
        (package / name).write_text(code.replace("import columns_of", "import AddedIn, columns_of"))
    saved = json.loads(kept_profile().to_json())
    (tmp_path / "old.json").write_text(json.dumps(saved))
    saved["runs"]["queue_ns"], saved["operators"][0]["retries"] = [7, 8], 99
    (tmp_path / "new.json").write_text(json.dumps(saved))

    done = run_python(PROGRAM, package.parent, tmp_path / "old.json", tmp_path / "new.json")
    assert json.loads(done.stdout) == {
        "old": [None, None],
        "new": [8, 99],
        "merged": [[7, None, 8, None], [99, None, None]],
        "optional": [
            sorted(["queue_ns", *(c.name for c in RUN_COLUMNS if c.minor_version)]),
            sorted(["retries", *(c.name for c in OPERATOR_COLUMNS if c.minor_version)]),
        ],
    }


def test_the_shipped_schema_has_the_keys_that_are_read_and_written():
    def keys(whole):  # Not the whole text, whose spelling depends on the version of msgspec.
        objects = whole["$defs"] | {"": whole}
        return {name: (set(o["properties"]), set(o["required"])) for name, o in objects.items()}

    assert keys(SCHEMA) == keys(schema()), "run `make schema`"
