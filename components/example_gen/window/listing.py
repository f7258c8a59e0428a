"""Finds the spans under `data.path`, and those of them that are in the window."""

import itertools
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ...formats.window import is_named
from ...storage import files
from ...storage.globs import split_glob
from ...system.errors import ConfigError, DataError
from ...system.events import Note
from ...system.wording import counted, format_list
from ...tables.folders.partitions import PARTITION_FOLDER
from ...tables.sources import find_files, skipped_file_notes
from ..options import SPAN_PATTERN, DataOptions
from .nesting import period_of
from .order import SpanKey, iso_date, missing_between, span_keys

# A month or a day may lack its padding, unless that leaves it unclear where the next number starts.
_MONTH_OR_DAY = "[0-9]{2}|(?<![0-9])[0-9](?![0-9])"
_REGEX_OF_DATE_FIELD = {"YYYY": "[0-9]{4}", "MM": _MONTH_OR_DAY, "DD": _MONTH_OR_DAY}
_REGEX_OF_WILDCARD = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*?", "?": "[^/]"}

_SpanFiles = dict[tuple[str, str], list[str]]  # By a span's name and path.


@dataclass(frozen=True)
class ListedSpan:
    """A span as its name shows it, before its files are read."""

    name: str
    key: SpanKey
    path: str = ""  # For messages: a file, a folder or a glob.
    files: Sequence[str] = ()
    version: int = 0

    def is_named(self, given: str) -> bool:
        """Whether the user means this span, by the end of its path, its own name, its date or its number."""
        return self.path.endswith(f"/{given}") or is_named(given, self.name, self.key.day, self.key.number)


@dataclass(frozen=True)
class WindowListing:
    """The spans in a window, and what to tell the user about them."""

    spans: list[ListedSpan]  # The oldest first.
    notes: list[Note]
    missing: Sequence[str] = ()  # The days, months or numbers between them that have no span.
    skipped: Sequence[Note] = ()  # About files that are no span. Unlike `notes`, they are not in the cache key.


def list_window(data: DataOptions) -> WindowListing:
    """The newest `data.window` spans up to `data.until`, without `data.skip_spans`."""
    if not data.path:
        raise ConfigError("data.path is not set. Give the folder that holds the spans.")
    if SPAN_PATTERN.search(data.path):
        spans, skipped_files = _spans_by_pattern(data.path)
    else:
        spans = _spans_by_name(data.path, data)
        skipped_files = skipped_file_notes(data.path)
    spans.sort(key=lambda span: (span.key, span.version))
    if data.until:
        spans = _up_to(spans, data.until, data.path)
    skipped = [span for span in spans if any(map(span.is_named, data.skip_spans))]
    spans = _latest_versions([span for span in spans if span not in skipped])
    if not spans:
        raise ConfigError(f"data.skip_spans leaves no span of {data.path}. Take one off the list.")
    if data.window != "all":
        spans = spans[-(data.window or 1) :]
    missing = missing_between([span.key for span in spans])
    return WindowListing(spans, _window_notes(data, spans, skipped, missing), missing, skipped_files)


def base_folder(path: str) -> str:
    """The folder that all the spans of `data.path` lie below."""
    folder, pattern = split_glob(SPAN_PATTERN.sub("*", path))
    if pattern:
        return folder.rstrip("/")
    return path.rstrip("/")


def without_extensions(file_name: str) -> str:
    """The name of the span that is this file."""
    return re.sub(r"(\.[A-Za-z][A-Za-z0-9]{0,8})+$", "", file_name)


def extent_of(spans: Sequence[ListedSpan]) -> str:
    """Such as `span-1 to span-9: 9 spans`."""
    ends = dict.fromkeys([spans[0].name, spans[-1].name])
    return f"{' to '.join(ends)}: {counted(len(spans), 'span')}"


def _up_to(spans: list[ListedSpan], until: str, path: str) -> list[ListedSpan]:
    """The sorted `spans` up to the last one that `until` names."""
    named = [span for span in spans if span.is_named(until)]
    if not named:
        newest = format_list((span.name for span in reversed(spans)), 3)
        raise ConfigError(f"data.until: {path} has no span {until!r}. Its newest are {newest}.")
    return [span for span in spans if span.key <= named[-1].key]


def _latest_versions(spans: list[ListedSpan]) -> list[ListedSpan]:
    """The last version of each of the sorted `spans`."""
    for earlier, later in itertools.pairwise(spans):
        if earlier.key == later.key and earlier.version == later.version:
            raise DataError(f"{earlier.path} and {later.path} are the same span. Move one, or put both in one folder.")
    return list({span.key: span for span in spans}.values())


def _window_notes(
    data: DataOptions, spans: Sequence[ListedSpan], skipped: Sequence[ListedSpan], missing: Sequence[str]
) -> list[Note]:
    """The window's extent, the spans that were skipped within it, and a warning for any others that it lacks."""
    extent = extent_of(spans)
    if data.window not in ("all", len(spans)):
        extent += f", of the {data.window:,} that data.window asks for"
    notes = [Note(f"The window is {extent}.")]
    left_out = [span.name for span in skipped if span.key >= spans[0].key]
    if left_out:
        notes.append(Note(f"Left out {format_list(left_out, 5)} (data.skip_spans)."))
    on_purpose = set()
    for span in skipped:  # As `missing` would name it: by its day, its month or its last number.
        on_purpose |= {span.key.day, span.key.day[:7], *map(str, span.key.numbers[-1:])}
    absent = [name for name in missing if name not in on_purpose]
    if absent:
        notes.append(Note(f"The window has no span for {format_list(absent, 5)}.", warning=True))
    return notes


def _spans_by_name(path: str, data: DataOptions) -> list[ListedSpan]:
    """The spans in the folder of `path`, each with the date or number in its name."""
    if files.is_file(path):
        raise ConfigError(f"data.window needs a folder with a file or folder for each span, and {path} is one file.")
    grouped = _group_files(path)
    try:
        keys = span_keys([name for name, _ in grouped], data.date_order)
    except DataError:  # What is skipped need not fit the order.
        for name, span_path in list(grouped):
            if name in data.skip_spans or os.path.basename(span_path) in data.skip_spans:
                del grouped[name, span_path]
        if not grouped:
            return []
        keys = span_keys([name for name, _ in grouped], data.date_order)
    pairs = zip(grouped, keys, strict=True)
    return [ListedSpan(name, key, span_path, grouped[name, span_path]) for (name, span_path), key in pairs]


def _group_files(path: str) -> _SpanFiles:
    """A span is the period that nested folders name together, in all the other partitions.

    Without such folders it is a file or a folder directly in that of `path`.
    """
    base = base_folder(path)
    # Such as the year=2026 of a path that ends there.
    above = list(itertools.takewhile(PARTITION_FOLDER.fullmatch, reversed(files.absolute(base).split("/"))))[::-1]
    by_entry: _SpanFiles = defaultdict(list)
    by_period: _SpanFiles = defaultdict(list)
    entries_by_period = defaultdict(set)  # Of the periods that lie below a partition by something else.
    for file in find_files(path):
        *folders, file_name = file[len(base) :].lstrip("/").split("/")
        entry = without_extensions(file_name), file
        if folders:
            entry = folders[0], os.path.join(base, folders[0])
        by_entry[entry].append(file)

        name, all_levels = period_of([*above, *folders])
        levels = [level - len(above) for level in all_levels if level >= len(above)]
        if not levels or all_levels == [len(above)]:
            by_period[entry].append(file)
            continue
        glob = [folder.partition("=")[0] + "=*" for folder in folders[: levels[-1] + 1]]
        for level in levels:
            glob[level] = folders[level]
        by_period[name, os.path.join(base, *glob)].append(file)
        if 0 not in levels:
            entries_by_period[name].add(folders[0])
    if _are_numbered_batches(entries_by_period, base):
        return by_entry
    return by_period


def _are_numbered_batches(entries_by_period: dict[str, set[str]], base: str) -> bool:
    """Whether partitions such as `batch=9`, which lie above the dates, are the spans.

    If most dates are in several of them, they may be shops, or copies of the whole table. That is refused.
    """
    entries = sorted(set[str]().union(*entries_by_period.values()))
    if len(entries) < 2 or not all(re.search(r"=\D*\d+$", entry) for entry in entries):
        return False
    shared_periods = sum(len(having) > 1 for having in entries_by_period.values())
    if 2 * shared_periods > len(entries_by_period):
        key = entries[0].partition("=")[0]
        raise DataError(
            f"In {base}, {format_list(entries, 2)} hold the same dates, so a span could be a date or a {key}. "
            f"Say which with a pattern in data.path, such as {key}=*/dt={{YYYY}}-{{MM}}-{{DD}} or {key}={{SPAN}}."
        )
    return True


def _spans_by_pattern(pattern: str) -> tuple[list[ListedSpan], list[Note]]:
    """The spans of one of TFX's patterns, and notes on the files that are in none.

    A span is all the files that give the pattern's fields the same values.
    """
    base = base_folder(pattern)
    relative_pattern = pattern[len(base) :].strip("/")
    fields = [field["word"] for field in SPAN_PATTERN.finditer(relative_pattern)]
    if set(fields) - {"VERSION"} not in ({"SPAN"}, set(_REGEX_OF_DATE_FIELD)):
        raise ConfigError("data.path needs either {SPAN} or all of {YYYY}, {MM} and {DD}, and may have {VERSION} too.")
    regex = _pattern_regex(relative_pattern)
    glob = os.path.join(base, re.sub(rf"\*?({SPAN_PATTERN.pattern}\*?)+", "*", relative_pattern))
    files_by_digits = defaultdict(list)
    misfits = []
    for file in find_files(glob):
        name = file[len(base) :].lstrip("/")
        match = regex.fullmatch(name)
        # A field that comes twice must have one value.
        if match and len(set(zip(fields, map(int, match.groups()), strict=True))) == len(set(fields)):
            files_by_digits[match.groups()].append(file)
        else:
            misfits.append(name)
    if not files_by_digits:
        raise DataError(f"No file fits the pattern {pattern}, not even {misfits[0]}. Check data.path.")
    notes = skipped_file_notes(glob)
    if misfits:
        text = f"No span has {format_list(misfits, 3)}, which the pattern in data.path does not fit."
        notes.append(Note(text, warning=True))
    return [_span_with_fields(pattern, fields, digits, paths) for digits, paths in files_by_digits.items()], notes


def _pattern_regex(pattern: str) -> re.Pattern[str]:
    """A regex for the paths at or below a pattern with wildcards. Each field, such as {SPAN}, is a group."""

    def translate(token: re.Match[str]) -> str:
        field = SPAN_PATTERN.fullmatch(token[0])
        if not field:
            return _REGEX_OF_WILDCARD.get(token[0]) or re.escape(token[0])
        if field["word"] in _REGEX_OF_DATE_FIELD:
            return f"({_REGEX_OF_DATE_FIELD[field['word']]})"
        if field["width"]:
            return f"([0-9]{{{field['width']}}})"
        return "([0-9]+)"

    return re.compile(re.sub(rf"{SPAN_PATTERN.pattern}|\*\*/?|.", translate, pattern) + "(?:/.*)?")


def _span_with_fields(pattern: str, fields: Sequence[str], digits: Sequence[str], paths: list[str]) -> ListedSpan:
    """The span of the files whose paths have these digits for the pattern's `fields`, in order."""
    remaining = iter(digits)
    path = SPAN_PATTERN.sub(lambda field: next(remaining), pattern)
    values = dict(zip(fields, digits, strict=True))
    version = int(values.get("VERSION", 0))
    if "SPAN" in values:
        number = int(values["SPAN"])
        return ListedSpan(str(number), SpanKey("", (number,)), path, paths, version)
    day = iso_date(values["YYYY"], values["MM"], values["DD"])
    if not day:
        raise DataError(f"{path} fits the pattern in data.path, and holds no real date. Rename it, or fix the pattern.")
    return ListedSpan(day, SpanKey(day), path, paths, version)
