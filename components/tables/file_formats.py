"""Detects a file's format and compression from its first bytes."""

import codecs
import re

from ..records import shards
from ..system.errors import DataError
from .options import ReadOptions

CSV = "CSV"
TFRECORDS = "TFRecords"
PARQUET = "Parquet"
ARROW = "Arrow"
JSON_LINES = "JSON Lines"
READABLE = "Rowmill reads CSV, Parquet, Arrow, JSON Lines, Excel and TFRecords"

HEAD_BYTES = 4096  # Enough to show a binary format.
TEXT_HEAD_BYTES = 1 << 16  # Enough to tell CSV from JSON Lines.
XLS_MAGIC = b"\xd0\xcf\x11\xe0"

# The start of an object, up to its first key; or an empty object and then another.
_JSON_OBJECT = rb'\{\s*("([^"\\\n]|\\.)*"\s*:|\}\s*\{)'
# GZIP and ZLIB, which TFRecords use too, are known to `shards`.
_COMPRESSION_MAGIC = {
    "bzip2": rb"BZh[1-9](1AY&SY|\x17rE8P)",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "zip": rb"PK\x03\x04",
    "xz": rb"\xfd7zXZ\x00",
}
_UNSUPPORTED_MAGIC = {
    "a PDF": rb"%PDF-",
    "an ORC": rb"(?s)ORC.*\0",
    "an Avro": rb"Obj\x01",
    "a Feather version 1": rb"FEA1\0",
    "a tar": rb"(?s).{257}ustar(\x0000|  \0)",
    "an HTML or XML": rb"(?i)\s*<(!doctype|html|\?xml)",
}


def detect_compression(head: bytes) -> str:
    """One of gzip, zlib, bzip2, zstd, zip, xz and none, for a file that starts with `head`."""
    if shards.starts_with_frame(head):  # A TFRecord starts with its length, which can look like a magic number.
        return "none"
    for compression, magic in _COMPRESSION_MAGIC.items():
        if re.match(magic, head):
            return compression
    return shards.compression_of(head)


def binary_format(head: bytes) -> str | None:
    """`TFRECORDS`, `PARQUET` or `ARROW` for uncompressed content that starts with `head`, or else None."""
    if shards.starts_with_frame(head):
        return TFRECORDS
    # A CSV's first column may be named PAR1, but it has no control bytes.
    if head[:4] in (b"PAR1", b"PARE") and re.search(rb"[\0-\x08\x15]", head):
        return PARQUET
    if head.startswith((b"ARROW1\0\0", b"\xff\xff\xff\xff")):
        return ARROW
    return None


def is_plain_text(head: bytes) -> bool:
    """Whether a file that starts with `head` is neither compressed nor in a binary format."""
    if detect_compression(head) != "none":
        return False
    return not (binary_format(head) or head.startswith(XLS_MAGIC))


def refuse_unsupported(head: bytes, name: str) -> None:
    """Raises `DataError` if the file `name` is in a well-known format that Rowmill does not read as a table."""
    if head.startswith(b"SQLite format 3\0"):
        raise DataError(
            f"{name} is a SQLite database. In place of DATA, set data.database to sqlite:///{name} and data.query to "
            "the rows that you want, such as SELECT * FROM sales."
        )
    for description, magic in _UNSUPPORTED_MAGIC.items():
        if re.match(magic, head):
            raise DataError(f"{name} is {description} file. {READABLE}: save the table as one of those.")


def text_format(head: bytes, name: str, options: ReadOptions) -> str:
    """`CSV` or `JSON_LINES`, for UTF-8 text that starts with `head`. Raises `DataError` for other JSON."""
    has_dialect = options.encoding or options.delimiter  # The config describes a CSV, whose first cell may be JSON.
    head = head.removeprefix(codecs.BOM_UTF8).lstrip()
    starts_with_object = re.match(_JSON_OBJECT, head)
    first_line = head.partition(b"\n")[0].rstrip()
    if has_dialect and not (starts_with_object and first_line.endswith(b"}")):
        return CSV
    is_array = re.match(rb"\[\s*" + _JSON_OBJECT, head)
    is_multiline_object = starts_with_object and re.match(rb"[^\n]*[{\[,][ \r]*\n\s*[^{\s]", head)
    if is_array or is_multiline_object:
        raise DataError(
            f"{name} is JSON, but not JSON Lines, which has one object on each line. "
            "Write it so, as jq -c '.[]' does for an array, or pandas with to_json(orient='records', lines=True)."
        )
    if starts_with_object:
        return JSON_LINES
    # The name decides only where the first line is a bad one.
    has_json_suffix = re.search(r"\.(jsonl?|ndjson)(\.\w+)?$", name.lower())
    if has_json_suffix and re.search(rb"(?m)^\s*[{\[]", head):
        return JSON_LINES
    return CSV
