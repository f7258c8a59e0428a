"""Finds the spans under `data.path`, and those of them that are in the window."""

import itertools
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...formats.window import is_named
from ...storage import files
from ...storage.globs import split_glob
from ...system.errors import ConfigError, DataError
from ...system.events import Note
from ...system.wording import counted, format_list
from ...tables.sources import TEMPORARY_SUFFIX, find_files, skipped_file_notes
from ..options import SPAN_PATTERN, DataOptions
from .order import SpanKey, iso_date, missing_between, span_keys

# The digits of each date field in a pattern such as {YYYY}-{MM}-{DD}.
_DATE_FIELD_WIDTHS = {"YYYY": 4, "MM": 2, "DD": 2}
_REGEX_OF_WILDCARD = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*?", "?": "[^/]"}


@dataclass(frozen=True)
class ListedSpan:
    """A span as its name shows it, before its files are read."""

    name: str
    path: str  # A file, a folder or a glob.
    key: SpanKey
    version: int = 0

    def is_named(self, given: str) -> bool:
        """Whether the user means this span, by its file's name, its own name, its date or its number."""
        return given == os.path.basename(self.path) or is_named(given, self.name, self.key.day, self.key.number)


@dataclass(frozen=True)
class WindowListing:
    """The spans in a window, and what to tell the user about them."""

    spans: list[ListedSpan]  # The oldest first.
    missing: list[str]  # The days, months or numbers between them that have no span.
    notes: list[Note]
    skipped: list[Note]  # About files that are no span. Unlike `notes`, they are not in the cache key.


def list_window(data: DataOptions) -> WindowListing:
    """The newest `data.window` spans up to `data.until`, without `data.skip_spans`. It opens no file."""
    if not data.path:
        raise ConfigError("data.path is not set. Give the folder that holds the spans.")
    if SPAN_PATTERN.search(data.path):
        spans = _spans_by_pattern(data.path)
        skipped_files = []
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
    return WindowListing(spans, missing, _window_notes(data, spans, skipped, missing), skipped_files)


def base_folder(path: str) -> str:
    """The folder that all the spans of `data.path` lie below."""
    folder, pattern = split_glob(SPAN_PATTERN.sub("*", path))
    if pattern:
        return folder.rstrip("/")
    return path.rstrip("/")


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
    extent = " to ".join(dict.fromkeys([spans[0].name, spans[-1].name]))
    size = counted(len(spans), "span")
    if data.window not in ("all", len(spans)):
        size += f", of the {data.window:,} that data.window asks for"
    notes = [Note(f"The window is {extent}: {size}.")]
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
    """A span for each file or folder directly in the folder of `path`, with the date or number in its name."""
    if files.is_file(path):
        raise ConfigError(f"data.window needs a folder with a file or folder for each span, and {path} is one file.")
    names = _span_names(path)
    if not names:
        raise DataError(f"{path} holds no finished span. Add a file or a folder, named like 2026-03-01 or span-9.")
    try:
        keys = span_keys(list(names.values()), data.date_order)
    except DataError:  # What is skipped need not fit the order.
        names = {
            span_path: name
            for span_path, name in names.items()
            if name not in data.skip_spans and os.path.basename(span_path) not in data.skip_spans
        }
        if not names:
            return []
        keys = span_keys(list(names.values()), data.date_order)
    return [ListedSpan(name, span_path, key) for (span_path, name), key in zip(names.items(), keys, strict=True)]


def _span_names(path: str) -> dict[str, str]:
    """By each span's path, its name: that of its folder, or of its file without the extensions."""
    base = base_folder(path)
    glob_in_span = path[len(base) :].strip("/").partition("/")[2]  # Such as the *.csv of */*.csv.
    names = {}
    for file in find_files(path):
        entry, _, path_in_entry = file[len(base) :].lstrip("/").partition("/")
        if TEMPORARY_SUFFIX.search(entry):
            continue
        if path_in_entry:
            names[os.path.join(base, entry, glob_in_span).rstrip("/")] = entry
        else:
            names[os.path.join(base, entry).rstrip("/")] = re.sub(r"(\.[A-Za-z][A-Za-z0-9]{0,8})+$", "", entry)
    return names


def _spans_by_pattern(pattern: str) -> list[ListedSpan]:
    """The spans of one of TFX's patterns. A span is all the files that give its fields the same values."""
    base = base_folder(pattern)
    relative_pattern = pattern[len(base) :].strip("/")
    regex = _pattern_regex(relative_pattern)
    if set(regex.groupindex) - {"VERSION"} not in ({"SPAN"}, set(_DATE_FIELD_WIDTHS)):
        raise ConfigError("data.path needs either {SPAN} or all of {YYYY}, {MM} and {DD}, and may have {VERSION} too.")
    glob = re.sub(rf"\*?({SPAN_PATTERN.pattern}\*?)+", "*", relative_pattern)
    spans = {}
    for file in find_files(os.path.join(base, glob)):
        match = regex.fullmatch(file[len(base) :].lstrip("/"))
        if match and not TEMPORARY_SUFFIX.search(file):
            span = _span_with_fields(base, relative_pattern, match.groupdict())
            spans[span.path] = span
    if not spans:
        raise DataError(f"No file fits the pattern {pattern}. Check data.path.")
    return list(spans.values())


def _pattern_regex(pattern: str) -> re.Pattern[str]:
    """A regex for the paths at or below a pattern with wildcards. Each field, such as {SPAN}, is a named group."""
    seen_fields = set()

    def translate(token: re.Match[str]) -> str:
        field = SPAN_PATTERN.fullmatch(token[0])
        if not field:
            return _REGEX_OF_WILDCARD.get(token[0]) or re.escape(token[0])
        name = field["word"]
        if name in seen_fields:
            return f"(?P={name})"
        seen_fields.add(name)
        width = _DATE_FIELD_WIDTHS.get(name) or field["width"]
        if width:
            return f"(?P<{name}>[0-9]{{{width}}})"
        return f"(?P<{name}>[0-9]+)"

    return re.compile(re.sub(rf"{SPAN_PATTERN.pattern}|\*\*/?|.", translate, pattern) + "(?:/.*)?")


def _span_with_fields(base: str, pattern: str, values: Mapping[str, str]) -> ListedSpan:
    """The span whose path is `pattern`, below `base`, with these values in its fields."""
    path = os.path.join(base, SPAN_PATTERN.sub(lambda field: values[field["word"]], pattern))
    version = int(values.get("VERSION", 0))
    if "SPAN" in values:
        number = int(values["SPAN"])
        return ListedSpan(str(number), path, SpanKey("", (number,)), version)
    day = iso_date(values["YYYY"], values["MM"], values["DD"])
    if not day:
        raise DataError(f"{path} fits the pattern in data.path, and holds no real date. Rename it, or fix the pattern.")
    return ListedSpan(day, path, SpanKey(day), version)
