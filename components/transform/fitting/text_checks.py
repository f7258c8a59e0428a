"""Refuses a column that is read as text though it holds numbers or dates, which the model would then lose."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from ...formats.examples import ExamplesMetadata
from ...preprocessing.text_kinds import detect_list_format
from ...preprocessing.type_hints import type_hint
from ...records.features import Feature
from ...records.reading import read_rows
from ...records.rows import Rows, Slots
from ...system.errors import DataError
from ...system.wording import format_list, quoted
from ...tables.csv.literals import UNIT_SIGN
from ...tables.identifiers import is_named_as_id, is_named_as_number, split_words
from .analysis import TrainingSummary

Cells = Mapping[str, int]  # The rows that have each of a column's distinct cells.

_SIGN = rf"(?:{UNIT_SIGN.pattern})?"
_DIGITS = r"(?:\d+|\d{1,3}(?:[,.' ]\d{3})+)(?:[.,]\d*)?|\.\d+"
_NUMBER = rf"^ *[-+]?{_SIGN} ?-?(?:{_DIGITS})(?:[eE][-+]?\d+)? ?{_SIGN} *$"
_CODE = re.compile(r"[A-Z]\S*\d.*|[A-Z][A-Z\d./]\S* .*\d|\d+[A-Z]{1,2}")  # V57, PC 17599, 85123A.
_MARK = re.compile(r"\d*[A-Z]{1,2}|XX[SL]")  # X, MT, XL, 10A.
_CODE_NAMES = {"zip", "zipcode", "postcode", "postal", "code", "phone", "telephone", "mobile", "fax", "ssn", "address"}
_FEW_NUMBERS = 12  # So few are as well learned one by one, as categories are.
_STRAY_CODES = 3  # So many cells like E404 may be a meter's errors. More make a column of codes.
_CODE_DIGITS = 4  # Postcodes have at least as many, all alike.
_ID_DIGITS = 8  # Amounts that all have so many digits, and no other length, are rare.
_ROWS_FOR_EACH_CATEGORY = 5  # A large vocabulary keeps no rarer value.
_LEAST_ROWS = 30  # Fewer do not show whether values repeat.
_JUDGED_CELLS = 300


def check_text_columns(
    examples: str,
    summary: TrainingSummary,
    slots: Slots,
    labels: Collection[str],
    inputs: Collection[str],
    task: str | None,
) -> None:
    """Checks these labels and inputs, given the `summary` of the training rows in the folder `examples`."""
    for feature in slots.features:
        name = feature.name
        if feature.type != "text" or feature.shape or feature.is_list or not (name in labels or name in inputs):
            continue
        cells = cell_counts(summary.sample, slots, name)
        may_be_amounts = name in labels or (len(cells) > _FEW_NUMBERS and not _is_named_as_code(name))
        if may_be_amounts and not _words_in(cells) and not _is_padded(cells):
            # The words that made it text may all be in the latest rows, or in the user's test file.
            cells += _held_out_words(examples, feature)
        if name in labels:
            check_text_label(name, cells, task)
        else:
            check_text_input(name, cells)


def cell_counts(batches: Iterable[Rows], slots: Slots, name: str) -> Counter[str]:
    """Of a column of text, without missing cells and without the spaces around a cell."""
    counts = Counter[str]()
    for rows in batches:
        distinct, sizes = _present(rows, slots, name).value_counts().flatten()
        for cell, size in zip(distinct.to_pylist(), sizes.to_pylist(), strict=True):
            counts[cell.strip().decode(errors="replace")] += size
    del counts[""]
    return counts


def check_text_label(name: str, cells: Cells, task: str | None) -> None:
    """Raises `DataError` if a label of text is not clearly one of classes, and the task does not say so."""
    if task == "classification":
        return
    otherwise = "" if task else " If each value is a class, give --task classification."
    words = _words_in(cells)
    numbers = {cell: rows for cell, rows in cells.items() if cell not in words}
    if words and len(numbers) > 1 and _prevail(numbers, words) and not _are_codes(words, numbers):
        raise DataError(f"The label {_with_words(name, words, cells)}{otherwise}")
    if len(cells) > _FEW_NUMBERS and not words:
        raise DataError(f"The label {_stored_as_text(name, cells)}{otherwise}")
    if len(cells) > _FEW_NUMBERS and (likeness := type_hint(sorted(cells))):
        raise DataError(f"The label {name!r} is read as text, but it looks like {likeness}.{otherwise}")
    if task == "regression":
        raise DataError(
            f"The label {name!r} is read as text, so regression cannot predict it. Set its type in data.columns."
        )


def check_text_input(name: str, cells: Cells) -> None:
    """Raises `DataError` if an input of text holds amounts or dates, and not categories, codes, lists or prose."""
    if len(cells) <= _FEW_NUMBERS or detect_list_format(_some(cells), _hardly_repeat(cells)):
        return
    words = _words_in(cells)
    numbers = {cell: rows for cell, rows in cells.items() if cell not in words}
    if len(numbers) > _FEW_NUMBERS and _prevail(numbers, words):
        if _are_codes(words, numbers) or _are_marks(words, numbers) or _are_numeric_codes(name, numbers, bool(words)):
            return
        if words:
            problem = _with_words(name, words, cells)
        elif _hardly_repeat(cells):
            problem = _stored_as_text(name, cells)
        else:
            return
    else:
        likeness = type_hint(sorted(cells))
        is_amount = likeness.startswith("numbers") and not _is_named_as_code(name)
        if not (_hardly_repeat(cells) and (is_amount or likeness.startswith("dates"))):
            return
        problem = f"{name!r} is read as text, but it looks like {likeness}."
    raise DataError(
        f"The column {problem} To use it as categories instead, set features.columns.{name} to vocabulary; "
        "to do without it, add it to features.exclude."
    )


def _with_words(name: str, words: Cells, cells: Cells) -> str:
    commonest = sorted(words, key=lambda word: (-words[word], word))
    markers = json.dumps([word[:40] for word in commonest[:10]], ensure_ascii=False)
    return (
        f"{name!r} holds numbers, but is read as text because of {format_list(map(quoted, commonest), 5)} "
        f"({sum(words.values()):,} of {sum(cells.values()):,} cells checked). "
        f"Write those as numbers, or if they mean that there is none, list them as in data.missing: {markers}."
    )


def _stored_as_text(name: str, cells: Cells) -> str:
    return (
        f"{name!r} holds numbers such as {quoted(min(cells))}, but is stored or declared as text. "
        f"Set data.columns.{name} to float."
    )


def _present(rows: Rows, slots: Slots, name: str) -> pa.BinaryArray:
    slot = slots[name].start
    return rows.text(slot).filter(pa.array(rows.has_text[slot]))


def _some(cells: Cells) -> list[str]:
    return list(cells)[:: len(cells) // _JUDGED_CELLS + 1]


def _words_in(cells: Cells) -> dict[str, int]:
    """The cells that are no plain number."""
    distinct = pa.array(list(cells), pa.string())
    words = distinct.filter(pc.invert(pc.match_substring_regex(distinct, _NUMBER)))
    return {word: cells[word] for word in words.to_pylist()}


def _held_out_words(examples: str, feature: Feature) -> Counter[str]:
    """The cells that are no plain number, in the first batch of held-out rows that has any."""
    slots = Slots([feature])
    splits = ExamplesMetadata.load_or_infer(examples).splits
    paths = [path for name, split in splits.items() if name != "train" for path in split.paths(examples)]
    for path in paths:
        for rows in read_rows(path, slots):
            if pc.match_substring_regex(_present(rows, slots, feature.name), _NUMBER).false_count:
                words = _words_in(cell_counts([rows], slots, feature.name))
                if words:
                    return Counter(words)
    return Counter()


def _prevail(numbers: Cells, words: Cells) -> bool:
    """Whether most rows have a number, or the rest have only a few words such as `not measured`."""
    return sum(numbers.values()) > sum(words.values()) or len(numbers) > 2 * len(words)


def _hardly_repeat(cells: Cells) -> bool:
    rows = sum(cells.values())
    rare_rows = sum(count for count in cells.values() if count < _ROWS_FOR_EACH_CATEGORY)
    return rows >= _LEAST_ROWS and rare_rows > rows / 2


def _are_marks(words: Cells, numbers: Cells) -> bool:
    """Whether the column is of categories that are mostly numbered, as chromosomes are beside X and Y."""
    are_whole = all(cell.isdecimal() for cell in numbers)
    return are_whole and not _hardly_repeat(numbers) and all(map(_MARK.fullmatch, words))


def _are_codes(words: Cells, numbers: Cells) -> bool:
    """Whether the words are codes of the same kind as the numbers. A meter's errors repeat, and its readings do not."""
    do_words_repeat = sum(words.values()) >= _ROWS_FOR_EACH_CATEGORY * len(words)
    if do_words_repeat and _hardly_repeat(numbers) and not all(cell.isdecimal() for cell in numbers):
        return False
    judged = _some(words)
    codes = [word for word in judged if _CODE.fullmatch(word)]
    return len(codes) > _STRAY_CODES and len(codes) * 2 > len(judged)


def _is_padded(numbers: Cells) -> bool:
    return any(re.fullmatch(r"0\d+", cell) for cell in numbers)


def _is_named_as_code(name: str) -> bool:
    return is_named_as_id(name) or is_named_as_number(name) or bool(_CODE_NAMES.intersection(split_words(name)[-1:]))


def _are_numeric_codes(name: str, numbers: Cells, has_words: bool) -> bool:
    """Whether numbers name things, as postcodes and ids do. Where amounts could look the same, the name decides."""
    if not all(cell.isdecimal() for cell in numbers):
        return False
    lengths = set(map(len, numbers))
    if _is_padded(numbers) or _is_named_as_code(name):
        return True
    if len(lengths) == 1 and min(lengths) >= _CODE_DIGITS:
        return min(lengths) >= _ID_DIGITS or not has_words or not _hardly_repeat(numbers)
    are_distinct = len(numbers) == sum(numbers.values())
    values = list(map(float, numbers))
    is_running_number = are_distinct and max(values) - min(values) < 2 * len(values)
    return is_running_number and not has_words
