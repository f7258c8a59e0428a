"""Fits a bag on some training rows: its characters, its tokens, their weights and its width."""

import dataclasses
import math
import re
import unicodedata
from typing import Any

import numpy as np
import tensorflow as tf

from ...formats.preprocessing import FIRST_VALUE_ROW, MAX_TEXT_BYTES, TokenBag
from ...preprocessing import tokens
from ...preprocessing.lists import as_texts, filter_items
from ...system import events
from ..options import FeatureOptions, TransformOptions

FITTED_BYTES, _BYTES_AT_ONCE = 16_000_000, 1 << 19
_LEAST_FOR_A_WORD, _LEAST_FOR_A_PART = 5, 3  # Rows. A rarer word is better known by its trigrams.
_MOST_WIDTH = 1024
_LATIN = (*range(0x21, 0x180), *range(0xFF01, 0xFF5F))  # Known even if no row has them. The last are the wide forms.
_ONE_BY_ONE = re.compile("[\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff]")  # Kana and Han.


def fit_text(name: str, cells: Any, own: FeatureOptions, options: TransformOptions) -> TokenBag:
    size = int(np.minimum(tf.strings.length(cells), MAX_TEXT_BYTES).sum())
    cells = cells[:: size // FITTED_BYTES + 1]
    count = min(size, FITTED_BYTES) // _BYTES_AT_ONCE + 1
    parts, most = [cells[at::count] for at in range(count)], own.size or options.max_vocabulary
    characters = _characters({code for part in parts for code in np.unique(tokens.code_points(part).values).tolist()})
    folding = tokens.character_table(characters)
    words = tf.concat([tokens.words_of(part, folding.lookup) for part in parts], 0)
    counts = _commonest(words, options.min_count or _LEAST_FOR_A_WORD, most)
    unknown = filter_items(words, tokens.row_table(_decoded(counts)).lookup(words.values) < FIRST_VALUE_ROW)
    for others in (tokens.bigrams_of(words), tokens.trigrams_of(unknown)):
        counts |= _commonest(others, options.min_count or _LEAST_FOR_A_PART, most)
    bag = TokenBag(name, "text", _decoded(counts), _rarities(counts, len(cells)), characters=characters)
    vocabulary = tokens.row_table(bag.values)
    lengths = [tokens.text_rows(part, folding.lookup, vocabulary.lookup).row_lengths() for part in parts]
    return _with_width(bag, np.concatenate(lengths), own.length)


def fit_items(name: str, items: tf.RaggedTensor, own: FeatureOptions, options: TransformOptions) -> TokenBag:
    items = as_texts(items)
    items = filter_items(items, items.values != "")
    counts = _commonest(items, _least(items, options), own.size or options.max_vocabulary)
    rows = tokens.row_table(_decoded(counts)).lookup(items.values)
    # Good and Turing: the items that came just once show how often a new one comes.
    unknown = (np.count_nonzero(rows < FIRST_VALUE_ROW) + list(counts.values()).count(1)) / max(len(rows), 1)
    bag = TokenBag(name, "sum", _decoded(counts), _even(items), unknown=round(unknown, 6))
    return _with_width(bag, items.row_lengths().numpy(), own.length)


def fit_custom(name: str, given: tf.RaggedTensor, options: TransformOptions) -> TokenBag:
    """The integers of a user's function are pooled as words if there are as many as prose has, and else as items."""
    is_prose = len(np.unique(given.values)) > 1000 and len(given.values) > 8 * int(given.nrows())
    counts = dict(sorted(_commonest(given, _least(given, options), options.max_vocabulary).items()))
    weights = _rarities(counts, int(given.nrows())) if is_prose else _even(given)
    bag = TokenBag(name, "text" if is_prose else "sum", list(counts), weights)
    return _with_width(bag, tokens.custom_rows(given, bag).row_lengths().numpy(), None) if counts else bag


def _characters(seen: set[int]) -> dict[str, str]:
    """What stands for each character that was seen, for its other cases and for its parts."""
    found = {chr(code) for code in (*_LATIN, *seen)}
    found |= {other for one in found for other in _folded(one)}
    found |= {other for one in found for other in one.upper() + one.lower() + one.title()}
    return {one: folded for one in sorted(found) if (folded := _folded(one)).strip()}


def _folded(character: str) -> str:
    """In lower case, with its accents apart. A sign, an emoji or a Han character gets spaces, and so is a word."""
    if _ONE_BY_ONE.fullmatch(whole := unicodedata.normalize("NFKC", character)):
        return f" {whole} "
    parts = []
    for part in unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold()):
        kind = unicodedata.category(part)
        is_blank = kind[0] == "Z" or kind in ("Cc", "Cf") or part == "\ufffd"
        parts.append(" " if is_blank else part if kind[0] in "LMN" else f" {part} ")
    return "".join(parts)


def _least(items: tf.RaggedTensor, options: TransformOptions) -> int:
    return options.min_count or (1 if len(tf.unique(items.values).y) <= 100 else 2)


def _commonest(found: tf.RaggedTensor, least: int, most: int) -> dict[Any, int]:
    """How many rows have each token. Ties go by the token, so the order of the rows does not matter."""
    values, places = tf.unique(found.values, tf.int64)
    rows = np.bincount(tokens.distinct_per_row(found.with_values(places)).values.numpy(), minlength=len(values))
    counts = dict(zip(values[rows >= least].numpy().tolist(), rows[rows >= least].tolist(), strict=True))
    return {token: counts[token] for token in sorted(counts, key=lambda one: (-counts[one], one))[:most]}


def _decoded(counts: dict[bytes, int]) -> list[str]:
    return [token.decode() for token in counts]


def _rarities(counts: dict[Any, int], rows: int) -> list[float]:
    """The inverse document frequency of each token."""
    return [round(1 + math.log((1 + rows) / (1 + count)), 4) for count in counts.values()]


def _even(items: tf.RaggedTensor) -> list[float]:
    """One weight for all, with which the sum of a usual list is as large as a single category."""
    return [round(max(1.0, len(items.values) / int(items.nrows())) ** -0.5, 4)]


def _with_width(bag: TokenBag, lengths: np.ndarray, stated: int | None) -> TokenBag:
    """Every row of a block is as wide as the bag, so a few very long cells must not set the width."""
    usual = lengths.sum() / max(np.count_nonzero(lengths), 1)
    affordable = max(64, 4 * usual) if bag.pooling == "text" else max(128, 8 * usual)
    width = stated or min(_MOST_WIDTH, 8 * math.ceil(min(1.25 * lengths.max() + 1, affordable) / 8))
    if bag.values and (share := np.mean(lengths > width)):
        key = f" (features.columns.{bag.feature}.length)" if isinstance(bag.values[0], str) else ""
        cut = f"has over {width:,} tokens in {max(share, 0.001):.1%} of the rows"
        events.note(f"{bag.feature!r} {cut}, and only the first {width:,} count{key}.")
    return dataclasses.replace(bag, width=width)
