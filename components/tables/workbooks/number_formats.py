"""Writes a stored number as what its format makes of it: a date, a duration, a percentage or a padded code.

Unlike a sheet that is saved as CSV, it keeps the digits that the format rounds away.
"""

import datetime
import operator
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import partial

from .book import DURATION, ERROR_CELL, NUMBER, VALUE, Cell

NumberFormat = Callable[[float], Cell]

DAY_SECONDS = 86400
# A file gives these formats by number alone. Which date or currency they show depends on the locale.
_BUILT_IN = {
    **dict.fromkeys([9, 10, 67, 68], "0%"),
    **dict.fromkeys([*range(14, 18), 22, *range(27, 32), 36, *range(50, 59), *range(71, 75), 77, 81], "yyyy-mm-dd"),
    **dict.fromkeys([*range(18, 22), *range(32, 36), 75, 76], "h:mm:ss"),
    **dict.fromkeys([45, 46, 47, 78, 79, 80], "[h]:mm:ss"),
}
# A token is quoted text, an escaped character, padding, something in brackets, a keyword, or one character.
_TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|general|am/pm|a/p|e[-+]|.', re.IGNORECASE | re.DOTALL)
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_ELAPSED = re.compile(r"\[(h+|m+|s+)\]")
CURRENCY = re.compile(r"R?\$|[€£¥₹₩₽]")
_EPOCH_1900 = datetime.datetime(1899, 12, 30)
_EPOCH_1904 = datetime.datetime(1904, 1, 1)
_FALSE_LEAP_DAY = 60  # Excel counts a 29 February 1900.
_MAX_DURATION_DAYS = 3650  # A larger number that is shown as a time of day is a date with its time.
_MAX_EXACT_INTEGER = 2**53


def number_format(number: int, custom: Mapping[int, str], is_1904: bool) -> NumberFormat:
    """The format with this number, in a workbook that defines the `custom` codes."""
    return _code_format(_TOKEN.findall(custom.get(number) or _BUILT_IN.get(number, "General")), is_1904)


def _code_format(tokens: list[str], is_1904: bool) -> NumberFormat:
    """Only the first section counts, unless it has a condition. The others are for negative numbers, zero and text."""
    end = [*tokens, ";"].index(";")
    first = _section_format(tokens[:end], is_1904)
    condition = re.search(r"\[([<>]=?)(-?\d+\.?\d*)\]", "".join(tokens[:end]))  # As in [<=99999]00000;00000-0000.
    if not condition or end == len(tokens):
        return first
    rest = _code_format(tokens[end + 1 :], is_1904)

    def show(number: float) -> Cell:
        if _COMPARISONS[condition[1]](number, float(condition[2])):
            return first(number)
        return rest(number)

    return show


def _section_format(tokens: list[str], is_1904: bool) -> NumberFormat:
    signs = {token.lower() for token in tokens}
    has_digits = bool(signs & {"0", "#", "?", "general"})
    if any(map(_ELAPSED.fullmatch, signs)):
        return duration_cell
    if "s" in signs and not signs & {"y", "d"} and ("h" not in signs or "0" in signs):  # mm:ss, or with a fraction.
        return partial(_time_cell, is_1904, True)
    if "h" in signs and not signs & {"y", "d"} and (not has_digits or "m" in signs):
        return partial(_time_cell, is_1904, False)
    if signs & {"y", "d", "m"} and (not has_digits or "s" in signs):
        return partial(_date_cell, is_1904)
    if "%" in signs:
        return percent_cell

    shown = [_literal(token) for token in tokens]
    currency = CURRENCY.search("".join(shown))
    if currency:
        return partial(amount_cell, currency[0])
    if "%" in "".join(shown):  # Quoted or escaped, the sign does not scale the number.
        return lambda number: (NUMBER, f"{number_cell(number)[1]}%")
    whole_part = "".join(token for token in tokens if token in ("0", ".")).partition(".")[0]
    if len(whole_part) > 1 and not signs & {",", "/", "e+", "e-"}:
        return partial(_padded_cell, list(zip(tokens, shown, strict=True)), len(whole_part))
    return number_cell


def _literal(token: str) -> str:
    """What a token shows, if it is no placeholder."""
    if token.startswith("[$"):  # A currency's sign, and then a locale.
        return token[2:-1].partition("-")[0]
    if token.startswith(("[", "_", "*")):
        return ""
    return token.strip('"').removeprefix("\\")


def number_cell(number: float) -> Cell:
    """A number with no format. A workbook stores integers as floats."""
    if number.is_integer() and abs(number) < _MAX_EXACT_INTEGER:
        return NUMBER, str(int(number))
    return NUMBER, repr(number)


def percent_cell(fraction: float) -> Cell:
    """0.07 as `7%`. Multiplying the float would give 7.000000000000001."""
    return NUMBER, f"{Decimal(f'{fraction:.15g}').scaleb(2):f}%"


def amount_cell(sign: str, amount: float) -> Cell:
    """A number with its currency's sign."""
    digits = number_cell(abs(amount))[1]
    if amount < 0:
        return NUMBER, f"-{sign}{digits}"
    return NUMBER, f"{sign}{digits}"


def _padded_cell(tokens: list[tuple[str, str]], width: int, number: float) -> Cell:
    """A number in a format such as `00000` or `000-00-0000`. Each token comes with what it shows."""
    text = number_cell(number)[1]
    if not 0 <= number < _MAX_EXACT_INTEGER or "e" in text:
        return NUMBER, text
    digits, point, fraction = text.partition(".")
    digits = digits.zfill(width)
    if point or (".", ".") in tokens:
        return NUMBER, digits + point + fraction
    first_place = next(index for index, (token, _) in enumerate(tokens) if token in ("0", "#"))
    shown = ""
    for index, (token, literal) in reversed(list(enumerate(tokens))):
        if index == first_place:  # It takes all the digits that are left.
            shown = digits + shown
        elif token in ("0", "#"):
            shown = digits[-1:] + shown
            digits = digits[:-1]
        else:
            shown = literal + shown
    return NUMBER, shown.strip()


def duration_cell(days: float) -> Cell:
    """A duration such as `-30:05:12.34`, to the microsecond."""
    microseconds = round(abs(days) * DAY_SECONDS * 10**6)
    seconds, fraction = divmod(microseconds, 10**6)
    text = f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}" + f".{fraction:06}".rstrip(".0")
    if days < 0 and microseconds:
        text = f"-{text}"
    return DURATION, text


def clock_cell(days: float) -> Cell:
    """A time of day in whole seconds, or a duration if no clock shows it."""
    if not 0 <= days < 1:
        return duration_cell(days)
    return VALUE, duration_cell(round(days * DAY_SECONDS) / DAY_SECONDS)[1].zfill(len("00:00:00"))


def _time_cell(is_1904: bool, is_duration: bool, days: float) -> Cell:
    if days > _MAX_DURATION_DAYS:
        return _date_cell(is_1904, days)
    if is_duration:
        return duration_cell(days)
    return clock_cell(days)


def _date_cell(is_1904: bool, days: float) -> Cell:
    epoch = _EPOCH_1900
    if is_1904:
        epoch = _EPOCH_1904
    elif days == 0:  # Excel shows "0 January 1900" for a formula that refers to an empty cell.
        return ERROR_CELL
    elif 0 < days < 1:
        return clock_cell(days)
    elif 1 <= days < _FALSE_LEAP_DAY:
        days += 1
    try:
        moment = epoch + datetime.timedelta(milliseconds=round(days * DAY_SECONDS * 1000))
    except OverflowError:
        return number_cell(days)
    return VALUE, moment.isoformat(" ", "seconds").removesuffix(" 00:00:00")
