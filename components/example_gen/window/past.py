"""Finds which span some files to predict for are, and gives their query the window that comes before it."""

import contextlib
import datetime
import itertools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...storage import files
from ...system.errors import DataError
from ...system.events import Note
from ...system.wording import format_list
from ...tables.digests import digests
from ...tables.sql.spans import added_value, names_span
from ...tables.sql.staging import StagedTable
from ...tables.sql.workspace import QueryWorkspace
from ...tables.table import TableNeeds
from ..options import DataOptions
from ..plan import ConversionRequest
from .listing import ListedSpan, WindowListing, extent_of, list_window, without_extensions
from .order import date_in, missing_between, span_keys
from .query import uncached_spans

# Spans that are further apart are months, quarters or years, which differ in length.
_MAX_EVEN_STEP_DAYS = 27
_LAST_NUMBER = re.compile(r"[0-9]+(?=[^0-9]*$)")


@dataclass(frozen=True)
class NewSpan:
    """The span to predict for."""

    name: str  # Empty if it cannot be told, or if there are several.
    day: str  # The date in its name, or empty.
    past: WindowListing


@dataclass(frozen=True)
class StagedPast:
    """The window before a new span, as a table of the query."""

    table: StagedTable
    constants: dict[str, str]  # By column, the SQL of the new span's name and date, if the query asks for them.
    notes: list[Note]


def stage_past(workspace: QueryWorkspace, data: DataOptions, needs: TableNeeds, paths: Sequence[str]) -> StagedPast:
    """Reads the window before the span that `paths` are, as a run reads it. With no `paths`, the one in `data`."""
    if paths:
        new = find_past(data, paths)
    else:
        new = NewSpan("", "", list_window(data))
    spans = uncached_spans(ConversionRequest(data, None), new.past)
    table = spans.stage(workspace, data, needs)
    if new.name:
        spans.check_order(workspace.tree, [new.past.spans[-1].name, new.name])
    constants = {column.name: added_value(column, new.name, new.day) for column in spans.added if names_span(column)}
    if paths and constants and not new.name:
        raise DataError(
            f"The query uses {format_list(constants)}, so it must know which span to predict for. "
            f"Give one span at a time, with a name like {new.past.spans[-1].name}."
        )
    return StagedPast(table, constants, new.past.notes)


def find_past(data: DataOptions, paths: Sequence[str]) -> NewSpan:
    """The span that the files are, with the `data.window` spans before it in `data.path`.

    Files that nothing shows to be a certain span are taken for the one after the window that `data` asks for.
    """
    spans = list_window(data.model_copy(update={"window": "all", "until": None})).spans
    candidates = _named_as(paths, spans, data) or _listed_as(paths, spans)
    if candidates:
        first = min(span.key for span in candidates)
        past = [span for span in spans if span.key < first]
    else:
        past = list_window(data.model_copy(update={"window": "all"})).spans
        candidates = _following(past)
    if not past:
        raise DataError(f"{data.path} has no span before {paths[0]}, and the query needs those. Predict a later span.")
    if isinstance(data.window, int):
        past = past[-data.window :]

    description = f"The query's past is {extent_of(past)}."
    if len({span.key for span in candidates}) != 1:
        return NewSpan("", "", WindowListing(past, [Note(description)]))
    new = candidates[0]
    notes = [Note(f"{paths[0]} is the span {new.name}. {description}")]
    keys = [span.key for span in past]
    gap = missing_between([*keys, new.key])[len(missing_between(keys)) :]
    if gap:
        text = f"{data.path} has no span for {format_list(gap, 5)}, so a lag for {new.name} is older or missing."
        notes.append(Note(text, warning=True))
    return NewSpan(new.name, new.key.day, WindowListing(past, notes))


def _listed_as(paths: Sequence[str], spans: Sequence[ListedSpan]) -> list[ListedSpan]:
    """The spans that have these files, or copies of them."""
    sizes = {files.size(path) for path in paths}
    span_by_file = {file: span for span in spans for file in span.files if files.size(file) in sizes}
    if not span_by_file:
        return []
    wanted = set(digests(paths))
    pairs = zip(span_by_file.values(), digests(list(span_by_file)), strict=True)
    return [span for span, digest in pairs if digest in wanted]


def _named_as(paths: Sequence[str], spans: Sequence[ListedSpan], data: DataOptions) -> list[ListedSpan]:
    """The spans that the files' folders or their own names stand for, if those are like the names of `spans`."""
    newest = spans[-1]
    named = []
    for path in paths:
        folder, name = os.path.split(files.absolute(path))
        name = without_extensions(name)
        if _without_digits(os.path.basename(folder)) == _without_digits(newest.name):
            name = os.path.basename(folder)
        if date_in(name) and not newest.key.numbers:  # Its other words and numbers, as in `2026-03-01 (1)`, go.
            name = _name_on(date_in(name), newest) or name
        with contextlib.suppress(DataError):
            *listed_keys, key = span_keys([*(span.name for span in spans), name], data.date_order)
            if listed_keys[-1] == newest.key:  # Else the name fits only if the others are read in another way.
                named.append(ListedSpan(name, key))
    return named


def _name_on(day: str, span: ListedSpan) -> str:
    """The span's name with `day` for its date. Empty unless that is written with the year first, and has a day."""
    if not span.key.day or span.key.is_month:
        return ""
    written = re.search(r"(\D?)".join(span.key.day.split("-")), span.name)
    if not written:
        return ""
    year, month, day_of_month = day.split("-")
    return span.name.replace(written[0], f"{year}{written[1]}{month}{written[2]}{day_of_month}")


def _without_digits(name: str) -> str:
    return re.sub(r"[0-9]+", "0", name)


def _following(spans: Sequence[ListedSpan]) -> list[ListedSpan]:
    """The one span after the last, if their names count up by one or have dates such as 2026-03-01 at a fixed step."""
    last = spans[-1]
    if not last.key.day and len(last.key.numbers) == 1:
        number = last.key.numbers[0] + 1
        name = _LAST_NUMBER.sub(lambda digits: str(number).zfill(len(digits[0])), last.name)
        return [ListedSpan(name, replace(last.key, numbers=(number,)))]
    if last.key.numbers or not _name_on(last.key.day, last):
        return []
    days = [datetime.date.fromisoformat(span.key.day) for span in spans]
    step = min((later - earlier for earlier, later in itertools.pairwise(days)), default=datetime.timedelta(days=1))
    if step.days > _MAX_EVEN_STEP_DAYS:
        return []
    day = (days[-1] + step).isoformat()
    return [ListedSpan(_name_on(day, last), replace(last.key, day=day))]
