"""Finds the table in a CSV file: what stands above it, its header, and what stands below it."""

import codecs
import dataclasses
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...records.kernels import view
from ...system import files
from ...system.errors import DataError
from ...system.events import Note
from ...system.wording import counted, listing, quoted
from .. import names
from ..options import MOST_COLUMNS, MOST_RECORD_BYTES, ReadOptions
from ..sources import Source
from ..table import Needs
from . import dialect as dialects
from .grammar import COMMENTED, EMPTY, SOUND, Dialect, Records, count_lines, tokenize
from .spellings import TYPED_MISSING, looks_like_value

_HEAD_BYTES = 1 << 18
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?|summe:?|gesamt:?|totaal:?|totale:?", re.IGNORECASE)
_NOTE = re.compile(
    r"\W*(sources?|notes?|quelle|generated|exported|created|printed|copyright|end of|total)\b"
    r"|[#*©`\x1a]|\W*\d+ (rows?|records?)\b",
    re.IGNORECASE,
)
_AMOUNT = re.compile(r"[-$€£]?\d")  # How a number with a unit, a duration or a month starts.
_RULE = re.compile(r"[-_=*~─—]{4,}|___|===")
_QUESTION = re.compile(r"\w\s?[?？]($|\s)")
_ANSWER_KINDS = ("Response", "Open-Ended Response", "Other (please specify)")


@dataclass(frozen=True)
class CsvFile:
    source: Source
    dialect: Dialect
    names: tuple[str, ...]  # One for each cell of a row, all distinct.
    unnamed: frozenset[str]  # The names that Rowmill made up.
    header: tuple[str, ...]  # The header's cells as written; empty if there is none.
    typed: frozenset[int]  # The columns that seem to hold numbers, dates or booleans.
    start: int  # Where the rows start, and on which line.
    line: int
    skipped_lines: int
    header_rows: int
    least_width: int  # A row may leave off the cells after so many.
    notes: Sequence[Note]


@dataclass(frozen=True)
class _Row:
    index: int  # Among the records.
    cells: list[str]
    after_gap: bool
    is_marked: bool  # It starts with #.
    is_sound: bool

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


def read_layout(source: Source, options: ReadOptions, needs: Needs) -> CsvFile | None:
    """How to read one file, or None if it is empty."""
    head, start, delimiter = _head(source, options)
    final = start + len(head) == source.size
    line = 1 + count_lines(view(files.read(source.path, 0, start)))
    dialect = dialects.detect(head, final, options, delimiter)
    records = tokenize(view(head), dialect, final)
    if len(records) and records.widths.max() > MOST_COLUMNS:
        raise DataError(f"{source.name} has over {MOST_COLUMNS:,} columns, which is the limit. Check data.delimiter.")
    rows = _rows(records, head, range(len(records)))
    if not rows:
        if final:
            return None
        has_quote = bool(dialect.quote) and dialect.quote.encode() in head
        raise too_long(source.name, line + int(records.lines[-1]), has_quote)
    unmarked = [row.index for row in rows if not row.is_marked] or [row.index for row in rows]
    width = dialects.commonest_width(records, np.isin(np.arange(len(records)), unmarked))
    body = [row for row in rows if len(row.cells) == width and row.is_sound]
    typed = _typed_columns([row for row in body if not row.is_marked] or body)
    expected = [needs.aliases.get(name, name) for name in needs.trained or needs.labels][:20]
    first, header_rows = _find_start(rows, width, typed, options, expected)
    survey = _find_survey(rows, first + 1 if options.skip_lines is None else 1, options)
    if survey and not _is_row_below_header(rows[survey[0]], rows[survey[0] + 1], needs):
        first, header_rows = survey
    elif header_rows > 1 and options.header is None and _is_known(rows[first + 1], rows[first].cells, needs):
        header_rows = 1
    elif not header_rows and options.skip_lines is None:
        numbered = [f"col{at}" for at in range(width)]
        first = next((at for at in range(first) if _is_known(rows[at], numbered, needs)), first)
    data = rows[first + header_rows :]
    notes, lines = [], (line + records.lines).tolist()
    if first:
        may_be_rows = needs.trained is not None and not header_rows
        notes.append(Note(f"{source.name}: {_skipped(rows[:first], 'above')} (data.skip_lines).", may_be_rows))
    for row in rows[first + 1 : first + header_rows]:
        text = f"skipped {quoted(' '.join(row.filled))} as a second header row (data.header)."
        notes.append(Note(f"{source.name}, line {lines[row.index]}: {text}", warning=True))
    if options.comment is None and _has_comments(rows[:first], data, records, head, width, typed):
        dialect = dataclasses.replace(dialect, comment="#")
    header = rows[first].cells if header_rows else []
    top = lines[rows[first].index]
    if header_rows and not rows[first].is_sound:
        fault = "the header has a stray or unclosed quote"
        raise DataError(f"{source.name}, line {top}: {fault}. Mend it, or set data.quote.")
    if options.header is None and sum(map(looks_like_value, header)) * 2 > len(header):
        text = "the first row is taken for a header, though it is mostly values (data.header)."
        notes.append(Note(f"{source.name}: {text}", warning=True))
    given = _with_answers(header, rows[first + 1].cells) if survey == (first, header_rows) else header
    given = _fit_header(given, data, width, source.name, notes) if header else [""] * width
    least = _least_width(given, data, width, options)
    if options.pad_rows is None and least < len(given):
        text = f"most rows end before {listing(map(repr, given[least:]))}, which they leave missing (data.pad_rows)."
        notes.append(Note(f"{source.name}: {text}", warning=all(len(row.cells) < len(given) for row in data)))
    column_names, unnamed = _name_columns(given, source.name, notes)
    begins = rows[first + header_rows - 1].index + 1 if header_rows else rows[first].index
    if needs.trained and not first + header_rows:  # A prediction answers empty rows too.
        begins = 0
    place = (start + int(records.starts[begins]), lines[begins], top - 1, header_rows)
    return CsvFile(source, dialect, column_names, unnamed, tuple(header), typed, *place, least, notes)


def _is_known(row: _Row, columns: Sequence[str], needs: Needs) -> bool:
    """Whether the row fits the table, and has a category that training saw in the same column."""
    cells = dict(zip(columns, row.cells, strict=False)) if len(row.cells) == len(columns) else {}
    return any(cells[found] in seen for name, seen in needs.known.items() if (found := names.find(name, cells)))


def _is_row_below_header(top: _Row, second: _Row, needs: Needs) -> bool:
    """A tick box's header is also its answer, so the names that training had count for more than its categories."""
    joined = set(_with_answers(top.cells, second.cells)) - set(top.cells)
    return _is_known(second, top.cells, needs) and joined.isdisjoint(needs.trained or ())


def _skipped(rows: list[_Row], side: str) -> str:
    shown = listing((quoted(" ".join(row.filled)) for row in rows), 3)
    return f"skipped {counted(len(rows), 'row')} {side} the table: {shown}"


def too_long(name: str, line: int, quoted_cell: bool) -> DataError:
    limit = f"{MOST_RECORD_BYTES >> 20} MiB, the limit for one row"
    if quoted_cell:
        return DataError(
            f"{name}, line {line:,}: a quote never closes within {limit}. "
            "Close it, or set data.quote to none if quotes are ordinary text in this file."
        )
    return DataError(f"{name}, line {line:,}: the row is longer than {limit}. Check that this is a CSV file.")


def _head(source: Source, options: ReadOptions) -> tuple[bytes, int, str | None]:
    """Enough of the file to judge it by, where that starts, and the delimiter of Excel's `sep=` line."""
    head = files.read(source.path, 0, _HEAD_BYTES)
    while count_lines(view(head)) < 10 + (options.skip_lines or 0) and len(head) < min(source.size, MOST_RECORD_BYTES):
        head = files.read(source.path, 0, 4 * len(head))
    if len(head) < source.size and head.count(b'"') % 2 and b'"' not in head[len(head) // 2 :]:
        head = files.read(source.path, 0, MOST_RECORD_BYTES)  # One quoted cell may be longer than all that was read.
    start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    hint = re.compile(rb'"?sep=([\t -~])"?[,;]*(\r\n?|\n)', re.IGNORECASE).match(head, start)
    if options.skip_lines:
        breaks = [found.end() for found in itertools.islice(re.finditer(rb"\r\n?|\n", head), options.skip_lines)]
        start = breaks[-1] if len(breaks) == options.skip_lines else len(head)
    elif hint:
        start = hint.end()
    return head[start:], start, hint[1].decode() if hint else None


def _rows(records: Records, data: bytes, indexes: range) -> list[_Row]:
    """The first records with something in them, as many as are quick to look at."""
    rows: list[_Row] = []
    cells = 0
    for index in indexes:
        if records.findings[index] in (EMPTY, COMMENTED):
            continue
        after_gap = index > 0 and records.findings[index - 1] == EMPTY
        is_marked = data[records.starts[index]] == ord("#")
        is_sound = records.findings[index] == SOUND
        rows.append(_Row(index, [cell.strip() for cell in records.row(index)], after_gap, is_marked, is_sound))
        cells += len(rows[-1].cells)
        if len(rows) >= 400 or (len(rows) >= 12 and cells > 20_000):
            break
    return rows


def _is_value(cell: str) -> bool | None:
    """True for a number, date or boolean, False for other text, None for nothing."""
    return None if cell.lower() in TYPED_MISSING else looks_like_value(cell)


def _typed_columns(body: list[_Row]) -> frozenset[int]:
    typed = set()
    for index, column in enumerate(zip(*(row.cells for row in body[1:] or body), strict=True)):
        kinds = [kind for cell in column if (kind := _is_value(cell)) is not None]
        from_first_value = list(itertools.dropwhile(lambda kind: not kind, kinds))
        leading_text = len(kinds) - len(from_first_value)
        if from_first_value and leading_text <= 3 and sum(from_first_value) > 0.7 * len(from_first_value):
            typed.add(index)
    return frozenset(typed)


def _count(row: _Row, typed: frozenset[int], values: bool) -> int:
    """How many of a row's cells in typed columns are values, or are text."""
    return sum(_is_value(cell) is values for index, cell in enumerate(row.cells) if index in typed)


def _find_start(
    rows: list[_Row], width: int, typed: frozenset[int], options: ReadOptions, expected: Sequence[str]
) -> tuple[int, int]:
    """The table's first row, and how many rows its header has."""
    stated = None if options.header is None else min(int(options.header), len(rows))
    if options.skip_lines is None and stated != 0 and (found := _header_over_values(rows, width, typed)):
        return found[0], found[1] if stated is None else min(stated, len(rows) - found[0])
    first = 0
    may_skip = options.skip_lines is None
    while may_skip and first + 1 < len(rows) and _is_title(rows[first], rows[first + 1], width, typed):
        first += 1
    if stated is not None:
        return first, min(stated, len(rows) - first)
    return first, int(_is_header(rows[first], rows[first + 1 :], typed, expected))


def _header_over_values(rows: list[_Row], width: int, typed: frozenset[int]) -> tuple[int, int] | None:
    """Looks above the first row of data for rows that have text where the data has values."""
    usual = Counter(len(row.filled) for row in rows if len(row.cells) == width).most_common(1)
    enough = min(usual[0][0], max(3, usual[0][0] / 2)) if usual else 0

    def is_data(row: _Row) -> bool:
        full = len(row.cells) == width and len(row.filled) >= enough and not row.is_marked
        return full and _count(row, typed, True) > _count(row, typed, False)

    def may_be_header(row: _Row) -> bool:
        texts, filled = _count(row, typed, False), len(row.filled)
        is_wide = filled * 2 >= width or len(row.cells) == width
        return is_wide and texts > _count(row, typed, True) and (filled >= min(width, 2) or texts == len(typed))

    above = list(itertools.takewhile(lambda row: not is_data(row), rows))
    headers = [at for at, row in enumerate(above) if may_be_header(row)]
    last_if_whole = [at for at in headers[-1:] if len(rows[at].cells) == width]
    headers = [at for at in headers if not rows[at].is_marked] or last_if_whole
    if not headers or len(above) == len(rows):
        return None
    block = [headers[-1]]
    while block[0] - 1 in headers and not rows[block[0]].after_gap:
        block.insert(0, block[0] - 1)
    fullest = max(headers, key=lambda at: (abs(len(rows[at].cells) - width) <= 1, len(rows[at].filled), at in block))
    if len(rows[fullest].filled) * 2 < enough and _is_header(rows[len(above)], rows[len(above) + 1 :], typed, ()):
        return None  # A title above a header of years.
    count = 1
    while fullest + count < len(above) and _is_units(rows[fullest + count], rows[len(above) :], typed):
        count += 1
    return fullest, count


def _is_units(row: _Row, data: list[_Row], typed: frozenset[int]) -> bool:
    """Tells a row of units or of further names from a row of data with a bad cell."""
    if set(row.filled) == {"-"} and len(row.filled) < len(row.cells):  # A dash stands for no unit.
        return True
    texts = [cell for index, cell in enumerate(row.cells) if index in typed and _is_value(cell) is False]
    others = [(at, cell) for at, cell in enumerate(row.cells) if at not in typed and _is_value(cell) is not None]
    recurs = any(other.cells[at : at + 1] == [cell] for at, cell in others for other in data)
    if not texts or _count(row, typed, True) or recurs:
        return False
    return len(set(texts)) > 1 or (not others and len(row.filled) < len(row.cells)) or texts[0][0] in "[("


def _is_title(row: _Row, following: _Row, width: int, typed: frozenset[int]) -> bool:
    if row.is_marked and (len(row.cells) != width or 0 in typed or row.cells[0].startswith("# ")):
        return True
    if len(row.filled) > 1:
        stands_apart = len(row.cells) * 2 < width or following.after_gap
        return stands_apart and len(row.cells) != width and not _count(row, typed, True)
    if not row.cells[0] or _is_value(row.cells[0]):
        return not row.filled and len(row.cells) != width
    return width > 2 or len(row.cells) < width or (width == 2 and following.after_gap)


def _is_header(row: _Row, below: list[_Row], typed: frozenset[int], expected: Sequence[str]) -> bool:
    below = [other for other in below if other.cells != row.cells] or below  # Concatenated files repeat their header.
    if not below:
        return not any(_is_value(cell) for cell in row.cells)
    texts = [cell for cell in row.cells if not _is_value(cell)]
    has_row_names = len(texts) > 1 and all(len(other.cells) == len(texts) + 1 for other in below) and texts == row.cells
    if has_row_names or _count(row, typed, False) or any(names.find(name, texts) for name in expected):
        return True
    columns = itertools.zip_longest(*(other.cells for other in below), fillvalue="")
    pairs = list(zip(row.cells, columns, strict=False))
    recurring = sum(cell in column for cell, column in pairs if cell)
    if not typed:  # All is text, and names do not come again as values.
        is_measured = any(_AMOUNT.match(cell) and _shape(cell) == _shape(column[0]) for cell, column in pairs)
        return recurring * 2 < len(row.filled) and not is_measured
    numbers = [cell for index, cell in enumerate(row.cells) if index in typed and cell]
    if not numbers:
        return bool(texts) and not recurring and len(row.filled) >= len(row.cells) - 1 and not row.cells[0]
    if len(numbers) < 2 or len(set(numbers)) < len(numbers):
        return False
    if all(re.fullmatch(r"\d{1,4}", cell) for cell in numbers):
        steps = {second - first for first, second in itertools.pairwise(map(int, numbers))}
        if steps == {1} and numbers[0] == "0":  # pandas numbers its columns when they have no names.
            return not all(re.fullmatch(r"\d*", cell) for cell in below[0].cells[1:]) or len(numbers) > 3
        is_year = re.compile(r"(19|20)\d\d").fullmatch
        years_below = all(is_year(cell) for cell in below[0].cells if _is_value(cell))
        return all(map(is_year, numbers)) and (min(steps) > 0 or max(steps) < 0) and not years_below
    is_date = re.compile(r"\d+[-/]\d+[-/]\d+").fullmatch  # A column for each day.
    return any(is_date(cell) and column[0] and not is_date(column[0]) for cell, column in pairs)


def _shape(cell: str) -> str:
    """What `5 kg` and `12.5 kg` share."""
    return re.sub(r"\d[\d.,]*", "0", cell)


def _has_comments(
    above: list[_Row], data: list[_Row], records: Records, head: bytes, width: int, typed: frozenset[int]
) -> bool:
    """Whether lines that start with # are comments, and not rows whose first cell is a colour or a hashtag."""
    if not data:
        return False
    marked = np.flatnonzero(view(head)[records.starts[:-1]] == ord("#"))
    rows = [records.row(index) for index in marked[marked >= data[0].index][:200]]
    if not rows:
        return 0 in typed and any(row.is_marked for row in above)
    spreadsheet_error = re.compile(r"#(N/A|[A-Z/0]+[!?])")
    return all(
        not spreadsheet_error.fullmatch(row[0])
        and (len(row) != width or 0 in typed or (row[0].startswith("# ") and not any(row[1:])))
        for row in rows
    )


def _fit_header(header: list[str], data: list[_Row], width: int, file: str, notes: list[Note]) -> list[str]:
    """The names, for as many cells as the rows have if the difference is only in empty or unnamed columns."""
    body = [row for row in data if len(row.cells) == width]
    if re.match(r"#\s+\S", header[0]) and not re.match(r"#\s+of\b", header[0]):  # NumPy's savetxt marks its header.
        header = [header[0][1:].strip(), *header[1:]]
    elif header[0] == "#" and len(header) == width + 1:
        header = header[1:]
    if len(header) > width and not any(header[width:]):
        return header[:width]
    if len(header) < width and body:
        if not any(cell for row in body for cell in row.cells[len(header) :]):
            return header + [""] * (width - len(header))
        # R writes its row names, which are all different, with no name above them.
        leads = [row.cells[0] for row in body]
        is_numbered = leads == [str(at + 1) for at in range(len(leads))]
        is_named = all(leads) and len(set(leads)) == len(leads) and (len(leads) > 1 or not _is_value(leads[0]))
        is_throughout = all(len(row.cells) != len(header) or len(row.filled) < 2 for row in data)
        if len(header) == width - 1 and ((is_numbered and len(leads) > 2) or (is_named and is_throughout)):
            text = "the header is one name short, so the first column is taken for row names (data.header)."
            notes.append(Note(f"{file}: {text}", warning=not is_numbered and any(map(_is_value, leads))))
            return ["", *header]
    return header


def _least_width(given: list[str], data: list[_Row], width: int, options: ReadOptions) -> int:
    """How few cells a row may have. Some programs write no separators for the empty cells that end a row."""
    if options.pad_rows is not None:
        return 1 if options.pad_rows else len(given)
    widths = Counter(len(row.cells) for row in data)
    short = [size for size, count in widths.items() if size < len(given) and count > 1 and count * 2 > len(data)]
    has_shown_end = widths[len(given)] or (width > 1 and width * 2 >= len(given) and all(given))
    return short[0] if short and has_shown_end else len(given)


def _find_survey(rows: list[_Row], before: int, options: ReadOptions) -> tuple[int, int] | None:
    """Where a survey's header starts, and its rows: questions over kinds of answer, or codes over questions."""
    if options.header is not None and int(options.header) < 2:
        return None
    for at in range(min(before, len(rows) - 2)):
        top, second, below = rows[at], rows[at + 1], rows[at + 2 :]
        if len(top.filled) > 1 and len(top.cells) == len(second.cells) and _is_second_header(top, second, below):
            has_third = below[0].cells[0].startswith('{"ImportId"')  # Qualtrics.
            return at, min(int(options.header or 2 + has_third), len(rows) - at)
    return None


def _is_second_header(top: _Row, row: _Row, below: list[_Row]) -> bool:
    values = sum(bool(_is_value(cell)) for cell in row.cells)
    if not top.cells[0] or any(map(_is_value, top.cells)) or values * 2 > len(row.filled):
        return False
    below = [other for other in below if other.cells != row.cells] or below
    columns = list(itertools.zip_longest(*(other.cells for other in below), fillvalue=""))
    new = [(cell, column) for cell, column in zip(row.cells, columns, strict=False) if cell and cell not in column]
    lacks_id, has_questions = not row.cells[0] and all(columns[0]), any(map(_QUESTION.search, top.cells))
    if sum(cell in _ANSWER_KINDS for cell, _ in new) + lacks_id > 1:
        return True
    if len(top.filled) < len(top.cells):  # A question with several columns stands above the first alone.
        under_gaps = [cell for name, cell in zip(top.cells, row.cells, strict=True) if not name]
        return has_questions and lacks_id and all(under_gaps)
    asked = sum(bool(_QUESTION.search(cell)) and not any(map(_QUESTION.search, column)) for cell, column in new)
    no_choices = [cell for cell, column in new if len(set(column)) * 4 <= len(column)]  # Others pick from a few.
    is_apart = len(no_choices) > 1 and len(new) == len(row.filled) and not values
    is_one_word = lacks_id and len(set(no_choices)) == 1
    return asked >= max(2, len(row.filled) / 2) or (is_apart and (has_questions or is_one_word))


def _with_answers(questions: list[str], answers: list[str]) -> list[str]:
    """A survey's names. The further columns of a question are named for it and their answers."""
    given, question = [], ""
    for own, answer in zip(questions, answers, strict=True):
        question = own or question
        given.append(own or (answer and f"{question} - {answer}"))
    return given


def _name_columns(given: list[str], file: str, notes: list[Note]) -> tuple[tuple[str, ...], frozenset[str]]:
    written, taken, chosen, unnamed, renamed = set(given), set[str](), [], set(), []
    for index, cell in enumerate(given):
        name = base = cell or f"col{index}"
        for copy in itertools.count(2):
            if name not in taken and (name == cell or name not in written):
                break
            name = f"{base}_{copy}"
        if not cell:
            unnamed.add(name)
        elif name != cell:
            renamed.append(f"{cell!r} in column {index + 1} is now {name!r}")
        taken.add(name)
        chosen.append(name)
    if renamed:
        notes.append(Note(f"{file}: columns share a name, so {listing(renamed, 3)}.", warning=True))
    return tuple(chosen), frozenset(unnamed)


def find_end(file: CsvFile, start: int, line: int, options: ReadOptions, needs: Needs) -> tuple[int, list[Note]]:
    """Where the rows end, given a record's `start` and `line` near the end of the file."""
    size = file.source.size
    if size - start > 2 * MOST_RECORD_BYTES or options.skip_footer == 0:
        return size, []
    tail = files.read(file.source.path, start)
    records = tokenize(view(tail), file.dialect, True)
    rows = _rows(records, tail, range(len(records) - 1, -1, -1))[::-1]
    first = len(rows)
    if options.skip_footer:
        if options.skip_footer > len(rows):
            raise DataError(f"{file.source.name}: data.skip_footer is larger than the last {len(rows)} rows. Lower it.")
        first -= options.skip_footer
    elif len(file.names) > 1:
        first = _last_rule(rows, file, needs)
        for at in range(first - 1, max(first - 20, 0), -1):
            row = rows[at]
            if not row.is_sound or not _may_be_footer(row, rows[:at], file) or _is_known(row, file.names, needs):
                break
            if _starts_footer(row, file):
                first = at
    if first == len(rows):
        return size, []
    where = f"{file.source.name}, line {line + records.lines[rows[first].index]:,}"
    note = Note(f"{where}: {_skipped(rows[first:], 'below')} (data.skip_footer).", warning=True)
    return start + int(records.starts[rows[first].index]), [note]


def _last_rule(rows: list[_Row], file: CsvFile, needs: Needs) -> int:
    """Where a line like ______ has no row of data below it, whatever the notes there look like; or else the end."""
    first = len(rows)
    for at in range(len(rows) - 1, 0, -1):
        row = rows[at]
        fits = len(row.filled) > 1 and file.least_width <= len(row.cells) and not _TOTAL.fullmatch(row.filled[0])
        if (fits and (not file.typed or _count(row, file.typed, True))) or _is_known(row, file.names, needs):
            break
        if row.filled == row.cells[:1] and _RULE.fullmatch(row.cells[0]):
            first = at
    return first


def _may_be_footer(row: _Row, above: list[_Row], file: CsvFile) -> bool:
    if not row.filled:
        return False
    lead = row.filled[0]
    if _TOTAL.fullmatch(lead):
        has_sums = bool(file.typed) or any(map(_AMOUNT.match, row.cells))
        return has_sums and not any(lead in other.cells for other in above)
    if looks_like_value(lead) or any(other.cells[0] == lead for other in above):
        return False
    if row.cells[0] and len(row.filled) == 1:
        return True
    fits = max(file.least_width, 2) <= len(row.cells) <= len(file.names)
    is_note = bool(_NOTE.match(lead) or row.after_gap)
    return is_note and not fits and not any(map(_is_value, row.cells[2:]))


def _starts_footer(row: _Row, file: CsvFile) -> bool:
    """Tells a note from a last row that was cut short, or that has only its first cell."""
    lead = row.filled[0]
    is_sentence = " " in lead and (0 in file.typed or (len(row.cells) == 1 and lead.count(" ") > 2))
    return bool(row.after_gap or _NOTE.match(lead) or _TOTAL.fullmatch(lead) or is_sentence)
