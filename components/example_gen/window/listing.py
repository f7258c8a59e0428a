"""Finds the spans under `data.path`, and those of them that are in the window."""

import itertools
import os
import re
from dataclasses import dataclass

from ...formats.window import is_named
from ...storage import files
from ...storage.globs import split_glob
from ...system.errors import ConfigError, DataError
from ...system.events import Note
from ...system.wording import counted, format_list
from ...tables.sources import TEMPORARY_SUFFIX, find_files, skipped_file_notes
from ..options import SPAN_PATTERN, DataOptions
from .order import SpanKey, day_of, missing_between, span_keys

_WIDTHS = {"YYYY": "4", "MM": "2", "DD": "2"}


@dataclass(frozen=True)
class ListedSpan:
    name: str
    path: str  # A file, a folder or a glob.
    place: SpanKey
    version: int = 0

    def is_named(self, given: str) -> bool:
        return given == os.path.basename(self.path) or is_named(given, self.name, self.place.day, self.place.number)


@dataclass(frozen=True)
class WindowListing:
    spans: list[ListedSpan]  # Those in the window, the oldest first.
    missing: list[str]
    notes: list[Note]
    skipped: list[Note]  # Of files that are no span. They have no bearing on the cache.


def list_window(data: DataOptions) -> WindowListing:
    if not data.path:
        raise ConfigError("data.path is not set. Give the folder that holds the spans.")
    found = _by_pattern(data.path) if SPAN_PATTERN.search(data.path) else _by_name(data)
    found.sort(key=lambda span: (span.place, span.version))
    if data.until:
        if not (named := [span.place for span in found if span.is_named(data.until)]):
            known = format_list((span.name for span in reversed(found)), 3)
            raise ConfigError(f"data.until: {data.path} has no span {data.until!r}. Its newest are {known}.")
        found = [span for span in found if span.place <= named[-1]]
    skipped = [span for span in found if any(map(span.is_named, data.skip_spans))]
    kept = _latest_versions([span for span in found if span not in skipped])
    if not kept:
        raise ConfigError(f"data.skip_spans leaves no span of {data.path}. Take one off the list.")
    spans = kept if data.window == "all" else kept[-(data.window or 1) :]
    missing = missing_between([span.place for span in spans])
    ends = " to ".join(dict.fromkeys([spans[0].name, spans[-1].name]))
    short = f", of the {data.window:,} that data.window asks for" if data.window not in ("all", len(spans)) else ""
    notes = [Note(f"The window is {ends}: {counted(len(spans), 'span')}{short}.")]
    if left_out := [span.name for span in skipped if span.place >= spans[0].place]:
        notes.append(Note(f"Left out {format_list(left_out, 5)} (data.skip_spans)."))
    on_purpose = {
        name for span in skipped for name in (span.place.day, span.place.day[:7], *map(str, span.place.numbers[-1:]))
    }
    if absent := [name for name in missing if name not in on_purpose]:
        notes.append(Note(f"The window has no span for {format_list(absent, 5)}.", warning=True))
    return WindowListing(spans, missing, notes, [] if SPAN_PATTERN.search(data.path) else skipped_file_notes(data.path))


def base_folder(path: str) -> str:
    """The folder that all the spans of `data.path` lie below."""
    start, pattern = split_glob(SPAN_PATTERN.sub("*", path))
    return (start if pattern else path).rstrip("/")


def _latest_versions(spans: list[ListedSpan]) -> list[ListedSpan]:
    for one, other in itertools.pairwise(spans):
        if (one.place, one.version) == (other.place, other.version):
            raise DataError(f"{one.path} and {other.path} are the same span. Move one, or put both in one folder.")
    return list({span.place: span for span in spans}.values())


def _by_name(data: DataOptions) -> list[ListedSpan]:
    path = data.path or ""
    if files.is_file(path):
        raise ConfigError(f"data.window needs a folder with a file or folder for each span, and {path} is one file.")
    base, found = base_folder(path), dict[str, str]()
    for file in find_files(path):
        entry, _, inner = file[len(base) :].lstrip("/").partition("/")
        if not TEMPORARY_SUFFIX.search(entry):
            below = path[len(base) :].strip("/").partition("/")[2] if inner else ""  # Of a glob such as */*.csv.
            found[os.path.join(base, entry, below).rstrip("/")] = entry if inner else _stem(entry)
    if not found:
        raise DataError(f"{path} holds no finished span. Add a file or a folder, named like 2026-03-01 or span-9.")
    try:
        places = span_keys(list(found.values()), data.date_order)
    except DataError:  # What is skipped need not fit the order.
        found = {own: name for own, name in found.items() if not {name, os.path.basename(own)} & {*data.skip_spans}}
        places = span_keys(list(found.values()), data.date_order) if found else []
    return [ListedSpan(name, own, place) for (own, name), place in zip(found.items(), places, strict=True)]


def _stem(name: str) -> str:
    return re.sub(r"(\.[A-Za-z][A-Za-z0-9]{0,8})+$", "", name)


def _by_pattern(pattern: str) -> list[ListedSpan]:
    """TFX's patterns. A span is all the files that give them the same values."""
    base = base_folder(pattern)
    rest, seen = pattern[len(base) :].strip("/"), set[str]()

    def as_regex(token: re.Match[str]) -> str:
        if not (found := SPAN_PATTERN.fullmatch(token[0])):
            return {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*?", "?": "[^/]"}.get(token[0]) or re.escape(token[0])
        if (word := found["word"]) in seen:
            return f"(?P={word})"
        seen.add(word)
        width = _WIDTHS.get(word) or found["width"]
        return f"(?P<{word}>[0-9]{{{width}}})" if width else f"(?P<{word}>[0-9]+)"

    regex = re.sub(rf"{SPAN_PATTERN.pattern}|\*\*/?|.", as_regex, rest) + "(?:/.*)?"
    if seen - {"VERSION"} not in ({"SPAN"}, set(_WIDTHS)):
        raise ConfigError("data.path needs either {SPAN} or all of {YYYY}, {MM} and {DD}, and may have {VERSION} too.")
    spans = {}
    for file in find_files(os.path.join(base, re.sub(rf"\*?({SPAN_PATTERN.pattern}\*?)+", "*", rest))):
        if not TEMPORARY_SUFFIX.search(file) and (found := re.fullmatch(regex, file[len(base) :].lstrip("/"))):
            span = _matched(base, rest, found.groupdict())
            spans[span.path] = span
    if not spans:
        raise DataError(f"No file fits the pattern {pattern}. Check data.path.")
    return list(spans.values())


def _matched(base: str, rest: str, values: dict[str, str]) -> ListedSpan:
    path = os.path.join(base, SPAN_PATTERN.sub(lambda found: values[found["word"]], rest))
    if "SPAN" in values:
        return ListedSpan(
            str(int(values["SPAN"])), path, SpanKey("", (int(values["SPAN"]),)), int(values.get("VERSION", 0))
        )
    if not (day := day_of(values["YYYY"], values["MM"], values["DD"])):
        raise DataError(
            f"{path} fits the pattern in data.path, and holds no real date. Rename it, or mend the pattern."
        )
    return ListedSpan(day, path, SpanKey(day), int(values.get("VERSION", 0)))
