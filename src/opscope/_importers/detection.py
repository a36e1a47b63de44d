"""Identifies a file from its content, and passes it to the right reader.

A saved opscope profile goes to _storage/json_reader.py. Another tool's profile goes to that tool's
module in this package. For any other file, the error says what the file seems to be.
"""

import re
from collections.abc import Sequence

from opscope._errors import OpscopeError
from opscope._importers import (
    benchmark_log,
    benchmark_model,
    onnxruntime,
    pasted_json,
    tflite_micro,
    trtexec,
    trtexec_log,
)
from opscope._importers.layer_info import LAYERS
from opscope._importers.source import Source
from opscope._profile.data import ProfileData
from opscope._storage import document, json_reader

# This limit does not apply to ONNX Runtime's profiles, which are read in chunks.
MAX_IMPORT_BYTES = 256 << 20

_WHAT_IS_READ = (
    "opscope reads its own saved profiles and recording folders, ONNX Runtime's profile JSON, "
    "trtexec's --dumpProfile, --exportProfile and --exportTimes, benchmark_model's output and "
    "TFLite Micro's logs"
)
_LIST_OF_OBJECTS = re.compile(rb"\s*\[\s*\{")
_OTHER_LIST = re.compile(rb'\s*\[\s*(?:[]["]|\Z|[\d.]+,)')
_OBJECT = re.compile(rb'\s*\{\s*(?:["}]|\Z)')
_BEFORE_JSON = re.compile(rb'\s*(?:(```)\w*|//[^\r\n]*[\r\n])\s*(?=[\[{]\s*[{"])')
_ONNX_RUNTIME = re.compile(rb'"cat"\s*:\s*"(?:Session|Node)"')
# The start of an excerpt that lacks the opening bracket.
_ENTRY_FIRST = re.compile(rb'[\s,]*\{\s*"(?:cat|pid|tid|dur|ts|ph|args|count|name|startEnqMs)"\s*:')
# A line after an entry or after the list that is not JSON. A larger file is not searched for one.
_OTHER_LINE = re.compile(rb'[}\]],?[ \t]*[\r\n]+(?:[^\s\0\[\]{},"]|\[[^\s{])')
_MAX_PASTED_BYTES = 16 << 20
_JSON_MARKS = (
    rb'"cat"\s*:\s*"(?:session|node)"',
    *(rb'"%b"\s*:' % key for key in (b"averagems", b"startenqms", b"computems")),
)
_JSON_READERS = (
    (re.compile(rb'"timeMs"\s*:|\A\s*\[\s*\{\s*"count"\s*:\s*\d+\s*\}'), trtexec.read_profile),
    (re.compile(rb'"latencyMs"\s*:'), trtexec.read_times),
)
# A log's marks are regular expressions that are matched against the log in lower case. Each mark
# starts with literal text. `re` scans for a literal prefix many times faster than for an
# alternation, a word boundary or a case-insensitive pattern.
_LOG_READERS = (
    (benchmark_log.MARKS, benchmark_model.read_log),
    (tflite_micro.MARKS, tflite_micro.read_log),
    (trtexec_log.MARKS, trtexec_log.read_log),
)

_BENCH = "; `opscope bench` profiles a model"
# Files that opscope does not read, identified by their first bytes.
_OTHER_KINDS = (
    (rb".{4}TFL3", "a TFLite model" + _BENCH),
    (rb".{4}ORTM", "an ORT model" + _BENCH),
    (rb"\x08[\x01-\x20][\x12\x1a\x22\x28\x32\x3a\x42]", "an ONNX model" + _BENCH),
    (rb"[fvp]trt", "a TensorRT engine" + _BENCH),
    (rb"\x1f\x8b", "compressed with gzip, as pprof's profiles are; unpack it if it is another's"),
    (rb"PK\x03\x04", "a zip archive or a workbook; unpack it, or save it as CSV"),
    (rb"\x28\xb5\x2f\xfd|\xfd7zXZ|BZh\d1AY|.{257}ustar", "an archive; unpack it"),
    (rb"PAR1", "a Parquet table"),
    (rb"SQLite format 3", "an SQLite database"),
    (rb"%PDF-", "a PDF document"),
    (rb"\x89PNG|\xff\xd8\xff|GIF8", "an image"),
    (rb"\x7fELF", "a program or a library"),
    (rb"(?:[\t-~]\0){8}", "text in UTF-16 without a byte order mark; save it as UTF-8"),
    (rb"version https://git-lfs", "a Git LFS pointer; run `git lfs pull`"),
    (rb"(?i)\s*<(?:!doctype html|html|head|body)", "an HTML page"),
    (rb"\s*<\?xml", "XML"),
)
_UNKNOWN_JSON = "JSON of another kind, or is cut off"
# JSON files that opscope does not read, identified by text anywhere in them.
_OTHER_JSON = (
    (rb'"traceEvents"\s*:|"ph"\s*:\s*"', "a Chrome trace; Perfetto opens it"),
    (rb"speedscope\.app", "a speedscope profile"),
    (rb'"nbformat"\s*:', "a notebook"),
)


def read(source: Source) -> list[ProfileData]:
    try:
        return _read(source)
    except RecursionError as error:
        raise OpscopeError(f"{source.name} is nested too deeply; {_WHAT_IS_READ}") from error


def _read(source: Source) -> list[ProfileData]:
    for start, kind in _OTHER_KINDS:
        if any(re.match(start, head, re.DOTALL) for head in (source.raw_head, source.head)):
            raise _unsupported(source, kind)
    _strip_json_wrapper(source)
    head = source.head
    if _LIST_OF_OBJECTS.match(head) and not _OTHER_LINE.search(source.peek(_MAX_PASTED_BYTES)):
        return _read_list(source)
    if _OBJECT.match(head) and not (_ENTRY_FIRST.match(head) and _has_any(_JSON_MARKS, head)):
        return [_read_saved_profile(source)]

    content = source.content(MAX_IMPORT_BYTES)
    if not content or content.isspace():
        raise OpscopeError(f"{source.name} is empty; {_WHAT_IS_READ}")
    if _has_any(_JSON_MARKS, content):
        source.head = pasted_json.entries_in(content)
        if _LIST_OF_OBJECTS.match(source.head):
            return _read_list(source)
    for marks, reader in _LOG_READERS:
        if _has_any(marks, content):
            return reader(source, content)
    if _OTHER_LIST.match(head) or _LIST_OF_OBJECTS.match(head):
        raise _unsupported(source, _json_kind(head) or _UNKNOWN_JSON)
    raise _unsupported(
        source, "binary data" if b"\0" in head else "text with no profiler's table in it"
    )


def _read_list(source: Source) -> list[ProfileData]:
    if _ONNX_RUNTIME.search(source.head):
        return [onnxruntime.read_profile(source)]
    for mark, reader in _JSON_READERS:
        if mark.search(source.head):
            return reader(source, source.content(MAX_IMPORT_BYTES))
    raise _unsupported(source, _json_kind(source.head) or _UNKNOWN_JSON)


def _strip_json_wrapper(source: Source) -> None:
    """Remove a leading comment or a Markdown code fence, which shared JSON often has.

    What is left is read as any JSON file is, so this also serves for a saved profile. For a tool's
    entries among other lines of text, see pasted_json.py.
    """
    if found := _BEFORE_JSON.match(source.head):
        source.head = source.head[found.end() :]
        if found[1]:
            source.head = source.content(MAX_IMPORT_BYTES).rstrip().removesuffix(found[1])


def _has_any(marks: Sequence[bytes], content: bytes) -> bool:
    lowered = content.lower()
    return any(re.search(mark, lowered) for mark in marks)


def _read_saved_profile(source: Source) -> ProfileData:
    if document.FORMAT.encode() not in source.head and (kind := _json_kind(source.head)):
        raise _unsupported(source, kind)
    content = source.content(document.MAX_FILE_BYTES)
    try:
        return json_reader.decode(content, source.name)
    except json_reader.OtherKindError as error:
        raise _unsupported(
            source, _json_kind(content) or f"JSON of another kind ({error})"
        ) from error


def _json_kind(content: bytes) -> str | None:
    if LAYERS.search(content):
        return (
            "trtexec's layer info, which has no times; give its --exportProfile file, and this "
            "one as --layer-info, or layer_info= to opscope.load"
        )
    return next((kind for mark, kind in _OTHER_JSON if re.search(mark, content)), None)


def _unsupported(source: Source, kind: str) -> OpscopeError:
    return OpscopeError(f"{source.name} seems to be {kind}. {_WHAT_IS_READ}")
