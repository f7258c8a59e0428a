"""Checks whether a column has other categories than it used to."""

import itertools
import unicodedata
from collections.abc import Mapping, Sequence

from ..system.wording import format_list, quoted
from .chance import is_beyond_chance
from .counts import ColumnCounts, ColumnError
from .drift import compare_values
from .profiles import MIN_SPANS, MIN_VALUES, ColumnProfile, Vocabulary

# Any export has a typing error now and then, so this share of misspelled values is always allowed.
_MIN_TYPO_SHARE = 0.002
# Training's rare values may be typing errors, but not more often than this.
MAX_TYPO_SHARE = 0.2
# A span's categories were replaced if this share of its values is new. Less may be a new product or a busy day.
_REPLACED_SHARE = 0.9


def check_unknown_values(profile: ColumnProfile, counts: ColumnCounts) -> str:
    """A warning if rows to predict have more values outside the vocabulary than chance explains, or else empty.

    Raises `ColumnError` if too many of them are known values that are written in another way.
    """
    if not profile.vocabulary or not counts.unknown:
        return ""
    occurrences = counts.unknown_values.counts()
    commonest = sorted(occurrences, key=lambda value: -occurrences[value])
    words = {value: occurrences[value] for value in commonest if isinstance(value, str)}
    advice = _check_misspelled(profile.name, profile.vocabulary, words, counts)
    if not is_beyond_chance(counts.unknown, counts.values, profile.vocabulary.unknown_share):
        return ""
    problem = f"{counts.describe_share(counts.unknown, profile.name)} unknown to the model"
    if commonest:
        examples = [quoted(value) if isinstance(value, str) else profile.format(value) for value in commonest[:3]]
        problem += f", such as {format_list(examples)}"
    return f"{problem}. {advice}"


def _check_misspelled(name: str, vocabulary: Vocabulary, words: Mapping[str, int], counts: ColumnCounts) -> str:
    """Returns the advice for the unknown `words`, which come with their counts and the commonest first.

    Raises `ColumnError` if they misspell known values more often than typing errors do.
    """
    corrections = {}
    for word in words:
        correction = vocabulary.correction_of(word)
        if correction is not None:
            corrections[word] = correction
    if not corrections:
        return "Check their spelling, or train on data that has them."

    word, correction = next(iter(corrections.items()))
    example = f"{quoted(word)} was {quoted(correction)}"
    if unicodedata.normalize("NFC", word) == unicodedata.normalize("NFC", correction):  # They would look the same.
        example = f"{word[:40]!a} was {correction[:40]!a}"
    misspelled = sum(words[word] for word in corrections)
    usual = min(max(vocabulary.unknown_share, _MIN_TYPO_SHARE), MAX_TYPO_SHARE)
    if misspelled == counts.values or is_beyond_chance(misspelled, counts.values, usual):
        problem = f"{counts.describe_share(misspelled, name)} spelled otherwise than the model knows them"
        raise ColumnError(f"{problem}: {example}. Write them as in training.", name)
    return f"Write them as in training, where {example}."


def check_replaced_values(column: ColumnProfile, baseline: Sequence[ColumnProfile]) -> str:
    """A clause if nearly all of a span's text is new, as when codes take the place of names. Else empty.

    As for rows to predict, the new values must be more than chance explains. Their usual share is here the largest
    from one `baseline` span to the next.
    """
    if len(baseline) < MIN_SPANS or column.count < MIN_VALUES:
        return ""
    if any(earlier.distinct < 2 for earlier in baseline):
        return ""
    new_share = 1.0
    for earlier in reversed(baseline):  # The latest is the likeliest to end the loop.
        new_share = min(new_share, compare_values(earlier, column).distance)
        if new_share < _REPLACED_SHARE:
            return ""
    usual = max(compare_values(before, after).distance for before, after in itertools.pairwise(baseline))
    if not is_beyond_chance(round(new_share * column.count), column.count, min(usual, 1.0)):
        return ""
    return f"{column.name!r} has other values than before: {compare_values(baseline[-1], column).description}"
