"""Writes the JSON Schema of the saved file, from the classes that read and write that file.

Run `make schema` after you add a column or a key.
"""

import json
from pathlib import Path
from typing import Any

import msgspec

from opscope._storage import document


def schema() -> dict[str, Any]:
    definitions = msgspec.json.schema(document.Document)["$defs"]
    top = definitions.pop("Document")
    # The reader checks these two in code, so that it can give a better message.
    top["properties"]["format"] = {"const": document.FORMAT}
    definitions["Version"]["properties"]["major"] = {"const": document.MAJOR_VERSION}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **top,
        "title": f"opscope profile, format {document.MAJOR_VERSION}",
        "description": "A saved opscope profile. Any object may hold further keys, which readers "
        "ignore.",
        "$defs": definitions,
    }


if __name__ == "__main__":
    path = Path(__file__).parent.parent / "src/opscope/_formats/profile.schema.json"
    path.write_text(json.dumps(schema(), indent=1) + "\n", encoding="utf-8")
