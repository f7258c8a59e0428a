"""Tells a file's format by its first bytes."""

import codecs
import re

from ..records.shards import starts_with_frame
from ..system.errors import DataError

CSV, TFRECORDS, PARQUET, ARROW, JSON_LINES = "CSV", "TFRecords", "Parquet", "Arrow", "JSON Lines"
READABLE = "Rowmill reads CSV, Parquet, Arrow, JSON Lines, Excel and TFRecords"
_OBJECT = rb'\{\s*("([^"\\\n]|\\.)*"\s*:|\}\s*\{)'
_OTHERS = {
    "a PDF": rb"%PDF-",
    "an ORC": rb"(?s)ORC.*\0",
    "an Avro": rb"Obj\x01",
    "a Feather version 1": rb"FEA1\0",
    "a tar": rb"(?s).{257}ustar(\x0000|  \0)",
    "an HTML or XML": rb"(?i)\s*<(!doctype|html|\?xml)",
}


def binary_format(head: bytes) -> str | None:
    if starts_with_frame(head):
        return TFRECORDS
    if head[:4] in (b"PAR1", b"PARE") and re.search(rb"[\0-\x08\x15]", head):
        return PARQUET
    return ARROW if head.startswith((b"ARROW1\0\0", b"\xff\xff\xff\xff")) else None


def refuse_others(head: bytes, name: str) -> None:
    if head.startswith(b"SQLite format 3\0"):
        raise DataError(
            f"{name} is a SQLite database. In place of DATA, set data.database to sqlite:///{name} and data.query to "
            "the rows that you want, such as SELECT * FROM sales."
        )
    for kind, magic in _OTHERS.items():
        if re.match(magic, head):
            raise DataError(f"{name} is {kind} file. {READABLE}: save the table as one of those.")


def text_format(head: bytes, name: str, has_dialect: bool) -> str:
    """`head` is UTF-8. With `has_dialect` the config describes a CSV, whose first cell may be JSON."""
    head = head.removeprefix(codecs.BOM_UTF8).lstrip()
    is_object = re.match(_OBJECT, head)
    if has_dialect and not (is_object and head.partition(b"\n")[0].rstrip().endswith(b"}")):
        return CSV
    if re.match(rb"\[\s*" + _OBJECT, head) or (is_object and re.match(rb"[^\n]*[{\[,][ \r]*\n\s*[^{\s]", head)):
        raise DataError(
            f"{name} is JSON, but not JSON Lines, which has one object on each line. "
            "Write it so, as jq -c '.[]' does for an array, or pandas with to_json(orient='records', lines=True)."
        )
    # The name tells only where the first line is a bad one.
    is_named = re.search(r"\.(jsonl?|ndjson)(\.\w+)?$", name.lower()) and re.search(rb"(?m)^\s*[{\[]", head)
    return JSON_LINES if is_object or is_named else CSV
