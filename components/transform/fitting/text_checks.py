"""Refuses a column that is read as text though it holds numbers or dates, which the model would then lose."""

import json
import re
from collections import Counter
from collections.abc import Collection, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from ...preprocessing.text_kinds import detect_list_format
from ...preprocessing.type_hints import type_hint
from ...records.features import Feature
from ...records.reading import read_rows
from ...records.rows import Slots
from ...records.summaries import ValueCounts
from ...system.errors import DataError
from ...system.wording import format_list, quoted
from ...tables.csv.literals import UNIT_SIGN
from ...tables.identifiers import is_named_as_id, is_named_as_number, split_words
from .analysis import TrainingData, TrainingSummary, text_counts

# How many rows have each of a column's distinct cells. In this file, `words` are the cells that are not numbers.
CellCounts = Mapping[str, int]

_SIGN = rf"(?:{UNIT_SIGN.pattern})?"
_DIGITS = r"(?:\d+|\d{1,3}(?:[,.' ]\d{3})+)(?:[.,]\d*)?|\.\d+"
_NUMBER = rf"^ *[-+]?{_SIGN} ?-?(?:{_DIGITS})(?:[eE][-+]?\d+)? ?{_SIGN} *$"
_CODE = re.compile(r"[A-Z]\S*\d.*|[A-Z][A-Z\d./]\S* .*\d|\d+[A-Z]{1,2}")  # V57, PC 17599, 85123A.
_SHORT_CATEGORY = re.compile(r"\d*[A-Z]{1,2}|XX[SL]")  # X, MT, XL, 10A.
_CODE_NAMES = {"zip", "zipcode", "postcode", "postal", "code", "phone", "telephone", "mobile", "fax", "ssn", "address"}
_FEW_NUMBERS = 12  # So few are as well learned one by one, as categories are.
_MAX_ERROR_CODES = 3  # So many cells like E404 may be a meter's errors. More make a column of codes.
_MIN_CODE_DIGITS = 4  # Postcodes have at least as many, and all have the same length.
_MIN_ID_DIGITS = 8  # Amounts that all have so many digits, and no other length, are rare.
_MIN_ROWS_PER_CATEGORY = 5  # A large vocabulary keeps no rarer value.
_MIN_ROWS = 30  # Fewer do not show whether values repeat.
_MAX_EXAMINED_CELLS = 300  # Python's regular expressions run on each.


def check_text_columns(
    data: TrainingData, summary: TrainingSummary, labels: Collection[Feature], inputs: Collection[str], task: str | None
) -> None:
    """Runs `check_text_label` and `check_text_input` on those of the `labels` and `inputs` that are single texts."""
    for name, feature in summary.slots.by_name.items():
        is_label = feature in labels
        if feature.type != "text" or not feature.is_scalar or not (is_label or name in inputs):
            continue
        counts = text_counts(summary.sample, summary.slots, name)
        cells = Counter(counts.as_dict())
        may_be_amounts = is_label or (len(cells) > _FEW_NUMBERS and not _is_named_as_code(name))
        if may_be_amounts and not _have_words(counts) and not _has_leading_zeros(cells):
            # The words that made it text may all be in the latest rows, or in the user's test file.
            cells += _held_out_words(data, feature)
        if is_label:
            check_text_label(name, cells, task)
        else:
            check_text_input(name, cells)


def check_text_label(name: str, cells: CellCounts, task: str | None) -> None:
    """Raises `DataError` if a text label does not clearly hold classes, and the task does not say that it does."""
    if task == "classification":
        return
    alternative = "" if task else " If each value is a class, give --task classification."
    numbers, words = _numbers_and_words(cells)
    if words and len(numbers) > 1 and _are_mostly_numbers(numbers, words) and not _are_codes(words, numbers):
        raise DataError(f"The label {_describe_words(name, words, cells)}{alternative}")
    if len(cells) > _FEW_NUMBERS:
        if not words:
            raise DataError(f"The label {_describe_stored_as_text(name, cells)}{alternative}")
        hint = type_hint(sorted(cells))
        if hint:
            raise DataError(f"The label {name!r} is read as text, but it looks like {hint}.{alternative}")
    if task == "regression":
        raise DataError(
            f"The label {name!r} is read as text, so regression cannot predict it. Set its type in data.columns."
        )


def check_text_input(name: str, cells: CellCounts) -> None:
    """Raises `DataError` if a text input holds amounts or dates, and not categories, codes, lists or prose."""
    if len(cells) <= _FEW_NUMBERS or detect_list_format(_some_cells(cells), _are_mostly_rare(cells)):
        return
    numbers, words = _numbers_and_words(cells)
    if len(numbers) > _FEW_NUMBERS and _are_mostly_numbers(numbers, words):
        problem = _problem_with_numbers(name, numbers, words, cells)
    else:
        problem = _problem_with_format(name, cells)
    if problem:
        raise DataError(
            f"The column {problem} To use it as categories instead, set features.columns.{name} to vocabulary; "
            "to do without it, add it to features.exclude."
        )


def _problem_with_numbers(name: str, numbers: CellCounts, words: CellCounts, cells: CellCounts) -> str:
    """Why a column of mostly plain numbers is text. Empty if it is right to learn them as categories."""
    if _are_codes(words, numbers) or _are_numbered_categories(words, numbers):
        return ""
    if _are_numeric_codes(name, numbers, bool(words)):
        return ""
    if words:
        return _describe_words(name, words, cells)
    if _are_mostly_rare(cells):
        return _describe_stored_as_text(name, cells)
    return ""


def _problem_with_format(name: str, cells: CellCounts) -> str:
    """Says so if the cells hardly repeat, and are amounts or dates in a format that is not read. Otherwise empty."""
    if not _are_mostly_rare(cells):
        return ""
    hint = type_hint(sorted(cells))
    are_amounts = hint.startswith("numbers") and not _is_named_as_code(name)
    if are_amounts or hint.startswith("dates"):
        return f"{name!r} is read as text, but it looks like {hint}."
    return ""


def _describe_words(name: str, words: CellCounts, cells: CellCounts) -> str:
    commonest = sorted(words, key=lambda word: (-words[word], word))
    markers = json.dumps([word[:40] for word in commonest[:10]], ensure_ascii=False)
    return (
        f"{name!r} holds numbers, but is read as text because of {format_list(map(quoted, commonest), 5)} "
        f"({sum(words.values()):,} of {sum(cells.values()):,} cells checked). "
        f"Write those as numbers, or if they mean that there is none, list them as in data.missing: {markers}."
    )


def _describe_stored_as_text(name: str, cells: CellCounts) -> str:
    return (
        f"{name!r} holds numbers such as {quoted(min(cells))}, but is stored or declared as text. "
        f"Set data.columns.{name} to float."
    )


def _some_cells(cells: CellCounts) -> list[str]:
    return list(cells)[:: len(cells) // _MAX_EXAMINED_CELLS + 1]


def _have_words(counts: ValueCounts) -> bool:
    return pc.match_substring_regex(counts.values, _NUMBER).false_count > 0


def _numbers_and_words(cells: CellCounts) -> tuple[dict[str, int], dict[str, int]]:
    """The counts of the cells that are plain numbers, and of the others."""
    distinct = pa.array(list(cells), pa.string())
    words = dict(cells)
    numbers = {
        cell: words.pop(cell) for cell in distinct.filter(pc.match_substring_regex(distinct, _NUMBER)).to_pylist()
    }
    return numbers, words


def _held_out_words(data: TrainingData, feature: Feature) -> Counter[str]:
    """The counts of the cells that are not plain numbers, in the first batch of held-out rows that has any."""
    slots = Slots([feature])
    paths = [path for name, split in data.table.splits.items() if name != "train" for path in split.paths(data.folder)]
    for path in paths:
        for rows in read_rows(path, slots):
            counts = text_counts(rows, slots, feature.name)
            if _have_words(counts):
                return Counter(_numbers_and_words(counts.as_dict())[1])
    return Counter()


def _are_mostly_numbers(numbers: CellCounts, words: CellCounts) -> bool:
    """Whether most rows have a number, or the rest have only a few distinct words such as `not measured`."""
    return sum(numbers.values()) > sum(words.values()) or len(numbers) > 2 * len(words)


def _are_mostly_rare(cells: CellCounts) -> bool:
    """Whether most rows have a cell that is too rare for a vocabulary."""
    rows = sum(cells.values())
    rare_rows = sum(count for count in cells.values() if count < _MIN_ROWS_PER_CATEGORY)
    return rows >= _MIN_ROWS and rare_rows > rows / 2


def _are_digits(numbers: CellCounts) -> bool:
    return all(cell.isdecimal() for cell in numbers)


def _are_numbered_categories(words: CellCounts, numbers: CellCounts) -> bool:
    """Whether the column holds categories that are mostly numbered, as chromosomes are beside X and Y."""
    return _are_digits(numbers) and not _are_mostly_rare(numbers) and all(map(_SHORT_CATEGORY.fullmatch, words))


def _are_codes(words: CellCounts, numbers: CellCounts) -> bool:
    """Whether the words are codes of the same kind as the numbers. A meter's errors repeat, and its readings do not."""
    do_words_repeat = sum(words.values()) >= _MIN_ROWS_PER_CATEGORY * len(words)
    if do_words_repeat and _are_mostly_rare(numbers) and not _are_digits(numbers):
        return False
    examined = _some_cells(words)
    codes = [word for word in examined if _CODE.fullmatch(word)]
    return len(codes) > _MAX_ERROR_CODES and len(codes) * 2 > len(examined)


def _has_leading_zeros(numbers: CellCounts) -> bool:
    return any(re.fullmatch(r"0\d+", cell) for cell in numbers)


def _is_named_as_code(name: str) -> bool:
    return is_named_as_id(name) or is_named_as_number(name) or bool(_CODE_NAMES.intersection(split_words(name)[-1:]))


def _are_numeric_codes(name: str, numbers: CellCounts, has_words: bool) -> bool:
    """Whether numbers name things, as postcodes and ids do. Where amounts could look the same, the name decides."""
    if not _are_digits(numbers):
        return False
    if _has_leading_zeros(numbers) or _is_named_as_code(name):
        return True
    lengths = set(map(len, numbers))
    if len(lengths) == 1 and min(lengths) >= _MIN_CODE_DIGITS:
        return min(lengths) >= _MIN_ID_DIGITS or not has_words or not _are_mostly_rare(numbers)
    are_distinct = len(numbers) == sum(numbers.values())
    values = list(map(float, numbers))
    is_running_number = are_distinct and max(values) - min(values) < 2 * len(values)
    return is_running_number and not has_words
