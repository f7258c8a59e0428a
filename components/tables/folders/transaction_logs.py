"""Finds the logs which say that some of a folder's files no longer count, or do not count yet.

A table format's log may also delete single rows and rename columns, so such a table is refused. The commit files of
Databricks and of Spark's streams only list whole files, and are followed.
"""

import fnmatch
import functools
import itertools
import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence

from ...storage import files
from ...storage.globs import expand_glob, some_matches
from ...system.errors import DataError

# For each table format, its name in Spark, and a glob for its log's files within the table's folder.
_TABLE_FORMATS = {
    "Delta Lake": ("delta", "_delta_log/*"),
    "Hudi": ("hudi", ".hoodie/*"),
    "Iceberg": ("iceberg", "metadata/[v0-9]*.metadata.json*"),
    "Paimon": ("paimon", "manifest/manifest-list-*"),
}
_STREAM_LOG = "_spark_metadata/[0-9]*"
# Hive's transactional tables keep their log in the names of their folders.
_HIVE_TRANSACTION = re.compile(r"(.*)/(base_\d{7}|(delete_)?delta_\d{7}_\d{7})(_v?\d+)*/")
# No table format keeps rows in such a file, so it is an export that happens to lie there.
_EXPORT_SUFFIX = re.compile(r"\.([ct]sv|txt|jsonl?|ndjson|xls[xmb]?|ods|zip)(\.\w+)?$", re.IGNORECASE)
_DATABRICKS_MARKER = re.compile(r"(^|/)_(?P<state>started|committed)_(?P<id>\w+)$")
_DATABRICKS_TRANSACTION = re.compile(r"-tid-(\d+)-")
_STREAM_PART = re.compile(r"part-\d+-[0-9a-f-]{36}")
_STREAM_ENTRY = re.compile(r'"path"\s*:\s*"[^"]*?([^"/]*)"')


def refuse_logged_tables(data_paths: Sequence[str], listed: Collection[str], roots: Collection[str]) -> None:
    """Raises `DataError` if a data file belongs to a table with a transaction log.

    `listed` has every file at or below the `roots`. The log is looked for among them, and in the folders above.
    """
    paths = [files.absolute(path) for path in data_paths if not _EXPORT_SUFFIX.search(path)]
    if not paths:
        return
    for name, (spark_format, log_glob) in _TABLE_FORMATS.items():
        for table in _folders_with(log_glob, listed, roots):
            if any(path.startswith(f"{table}/") for path in paths):
                raise _logged_table_error(table, name, f'spark.read.format("{spark_format}").load(TABLE)')
    for path in paths:
        transaction = _HIVE_TRANSACTION.match(path)
        if transaction:
            raise _logged_table_error(transaction[1], "transactional Hive", "spark.table(TABLE)")


def _logged_table_error(table: str, format_name: str, spark_reader: str) -> DataError:
    return DataError(
        f"{table} is a table in the {format_name} format. Only its log says which rows were deleted or replaced, and "
        "Rowmill does not read that. Export the current rows as plain Parquet to a folder outside the table, and give "
        f"that folder. In Spark: {spark_reader}.write.parquet(FOLDER)."
    )


def uncommitted_files(
    data_paths: Sequence[str], listed: Collection[str], roots: Collection[str], read: Callable[[str], bytes]
) -> set[str]:
    """The data files that a Spark job has replaced, or has written and not committed.

    `listed` and `roots` are as for `refuse_logged_tables`, and `read` gives a log's bytes.
    """
    uncommitted = set()
    markers_by_folder = defaultdict(set)
    for path in filter(_DATABRICKS_MARKER.search, listed):
        markers_by_folder[os.path.dirname(path)].add(path)
    for folder, group in itertools.groupby(sorted(data_paths, key=os.path.dirname), os.path.dirname):
        paths = list(group)
        markers = markers_by_folder[folder]
        if paths[0] in roots and any(map(_DATABRICKS_TRANSACTION.search, paths)):  # A glob may leave the markers out.
            markers.update(expand_glob(os.path.join(folder, "_*")))
        if markers:
            uncommitted |= _uncommitted_by_databricks(paths, markers, read)
    stream_parts = [path for path in data_paths if _STREAM_PART.match(os.path.basename(path))]
    if stream_parts:
        for sink in _folders_with(_STREAM_LOG, listed, roots):
            in_sink = [path for path in stream_parts if files.absolute(path).startswith(f"{sink}/")]
            uncommitted |= _uncommitted_by_stream(sink, in_sink)
    return uncommitted


def _uncommitted_by_databricks(paths: Iterable[str], markers: Iterable[str], read: Callable[[str], bytes]) -> set[str]:
    """A job writes `_started_ID`, then files with that id in their names, then `_committed_ID`, which lists changes."""
    added: dict[str, set[str]] = {}  # By transaction.
    removed: set[str] = set()
    for marker in filter(None, map(_DATABRICKS_MARKER.search, markers)):
        added.setdefault(marker["id"], set())
        if marker["state"] == "started":
            continue
        try:
            changes = dict(json.loads(read(marker.string) or b"{}"))
        except (ValueError, TypeError):
            problem = "should list the files that a job added and removed, and cannot be read"
            raise DataError(f"{marker.string} {problem}. Write the folder again.") from None
        added[marker["id"]].update(changes.get("added", ()))
        removed.update(changes.get("removed", ()))
    uncommitted = set()
    for path in paths:
        name = os.path.basename(path)
        writer = _DATABRICKS_TRANSACTION.search(name)
        # Old markers are cleaned up, so a file with none was committed long ago.
        is_unlisted = writer and writer[1] in added and name not in added[writer[1]]
        if is_unlisted or name in removed:
            uncommitted.add(path)
    return uncommitted


def _uncommitted_by_stream(sink: str, paths: Iterable[str]) -> set[str]:
    """A stream lists each batch's files once the batch is whole. One that failed leaves files that the next repeats."""
    logs = expand_glob(f"{sink}/{_STREAM_LOG}")
    committed = set()
    for log in files.parallel_map(files.read, logs, sink):
        committed.update(_STREAM_ENTRY.findall(log.decode(errors="replace")))
    return {path for path in paths if committed and os.path.basename(path) not in committed}


def _folders_with(log_glob: str, listed: Collection[str], roots: Collection[str]) -> list[str]:
    """The absolute folders in which the glob matches a file: one that is `listed`, or else above the `roots`."""
    log_folder = log_glob.partition("/")[0]
    folders = set()
    for path in fnmatch.filter(listed, f"*{log_glob}"):
        folder, separator, _ = files.absolute(path).rpartition(f"/{log_folder}/")
        if separator:
            folders.add(folder)
    parents = {files.absolute(root).rpartition("/")[0] for root in roots}
    above = sorted({folder for parent in parents for folder in _ancestry(parent)})
    if above:
        probe = _has_match
        if not files.is_local(above[0]):
            probe = _remembered_has_match
        answers = files.parallel_map(functools.partial(probe, log_glob), above, above[0])
        folders.update(itertools.compress(above, answers))
    return sorted(folders)


def _ancestry(folder: str) -> list[str]:
    """An absolute folder and those above it, up to the bucket or to just below the root."""
    ancestry = []
    while folder and not folder.endswith(("/", ":")):
        ancestry.append(folder)
        folder = folder.rpartition("/")[0]
    return ancestry


def _has_match(pattern: str, folder: str) -> bool:
    try:
        return bool(some_matches(folder, pattern))
    except OSError:  # The user may not be allowed to list above the data.
        return False


# Every span of a window asks about the same few folders, several times in a run.
_remembered_has_match = functools.lru_cache(maxsize=4096)(_has_match)
