"""Takes a profile's JSON out of a log, a console's output or an excerpt."""

import io
import json
import re

from opscope._importers.shared_prefix import without_shared_prefix
from opscope._words import text_of

# The first key of an entry in ONNX Runtime's or trtexec's files, also if the keys were sorted.
_KEYS = "cat|pid|tid|dur|ts|ph|name|args|count|averageMs|startEnqMs|startH2dMs|computeMs|latencyMs"
_ENTRY = re.compile(rf'\{{\s*"(?:{_KEYS})"\s*:')
_IS_OF_A_PROFILE = re.compile(
    r'"cat"\s*:\s*"(?:Session|Node|Kernel|Api)"|"(?:averageMs|startEnqMs|computeMs)"\s*:'
    r'|\A\{\s*"count"\s*:\s*\d+\s*\}'
)
_LINE_START = re.compile(rf'(?:[\[,]\s*)?\{{\s*"(?:{_KEYS})"\s*:|(?<=\s)"(?:{_KEYS})"\s*:')
_MAX_INDENTED_ENTRY = 16 << 10


def entries_in(content: bytes) -> bytes:
    """Return a JSON list of the entries. Everything between and around them is left out."""
    lines = io.StringIO(text_of(content), newline=None).read().split("\n")
    text = "\n".join(without_shared_prefix(lines, _LINE_START))
    decoder, entries, at = json.JSONDecoder(strict=False), [], 0
    while found := _ENTRY.search(text, at):
        start = found.start()
        try:
            at = start + decoder.raw_decode(text[start : start + _MAX_INDENTED_ENTRY])[1]
        except ValueError:  # The tool's own reader may be able to mend this line.
            at = end if (end := text.find("\n", start)) >= 0 else len(text)
        if _IS_OF_A_PROFILE.search(entry := text[start:at].rstrip(",] \t")):
            entries.append(entry)
    return ("[\n" + "\n, ".join(entries) + "\n]").encode()
