"""Whether a value is found in a text, however either is spelt."""

import re
import unicodedata
from datetime import date
from decimal import Decimal
from enum import Enum
from functools import cached_property
from typing import Any

from rrs_program.rules.length import UNSPACED
from rrs_program.tasks.paths import leaves_in

_WORD = re.compile(rf"[{UNSPACED}]|[^\W_{UNSPACED}]+")
_NUMBER = re.compile(r"\d+(?:[.,'’]\d+)*")
_SPACED_NUMBER = re.compile(r"(?<![\d.,])\d{1,3}(?:[ \u00a0\u202f]\d{3}(?!\d))+(?:[.,]\d+)?")
_ISO_DATE = re.compile(r"(\d{4})-(\d\d)-(\d\d)(?:[T ][\d:.+Z-]+)?")
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_SPELT = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905


def words_of(text: str) -> str:
    """Without case, accents' encodings, punctuation or spacing."""
    return " ".join(_WORD.findall(unicodedata.normalize("NFKC", text).casefold()))


def number_in(value: Any) -> Decimal | None:
    """For a value that is a number, or the text of one."""
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal | str):
        return None
    if isinstance(value, str) and not re.fullmatch(r"-?\d{1,50}(\.\d{1,50})?", value):
        return None
    number = Decimal(str(value))
    return number if number.is_finite() else None


def date_in(value: Any) -> tuple[int, int, int] | None:
    if isinstance(value, date):
        return value.year, value.month, value.day
    found = isinstance(value, str) and _ISO_DATE.fullmatch(value)
    return (int(found[1]), int(found[2]), int(found[3])) if found else None


class Source:
    """The text of some inputs."""

    def __init__(self, inputs: Any):
        self._text = "\n".join(str(leaf) for _, leaf in leaves_in(inputs) if leaf is not None)

    def has(self, value: Any) -> bool:
        if isinstance(value, Enum):
            value = value.value
        if (number := number_in(value)) is not None:
            return abs(number) in self._numbers
        if day := date_in(value):
            return self._has_date(*day)
        return self.has_words(str(value))

    def has_rounded(self, value: Any) -> bool:
        """Whether a number is one of the text's, to fewer places."""
        number = number_in(value)
        if number is None:
            return False
        half = Decimal(5).scaleb(min(0, int(number.as_tuple().exponent)) - 1)
        return any(abs(other - abs(number)) <= half for other in self._numbers)

    def has_words(self, text: str) -> bool:
        words = words_of(text)
        return f" {words} " in self._words if words else text in self._text

    @cached_property
    def _words(self) -> str:
        return f" {words_of(self._text)} "

    @cached_property
    def _numbers(self) -> set[Decimal]:
        """Each in every way that it can be read: 1.250 may be a thousand and more, and 3,5 may be a list."""
        spellings = [*_NUMBER.findall(self._text), *_SPACED_NUMBER.findall(self._text)]
        numbers = {number for spelling in spellings for number in _readings(spelling)}
        return numbers | {Decimal(number) for number, word in enumerate(_SPELT) if f" {word} " in self._words}

    def _has_date(self, year: int, month: int, day: int) -> bool:
        if not 1 <= month <= len(_MONTHS):
            return False
        y, d = rf"(?:{year // 100})?{year % 100:02}", rf"0?{day}(?:st|nd|rd|th)?"
        m = rf"(?:0?{month}|{_MONTHS[month - 1]}[a-z]*)"
        return bool(re.search(rf" (?:{y} {m} {d}(?:t\d+)?|{d} (?:of )?{m} {y}|{m} {d} {y}) ", self._words))


def _readings(spelling: str) -> set[Decimal]:
    first, *groups = re.split(r"\D", spelling)
    if not groups:
        return {Decimal(first)}
    *thousands, last = groups
    if any(len(group) not in (2, 3) for group in thousands):
        return set(map(Decimal, [first, *groups]))
    readings = {Decimal(f"{first}{''.join(thousands)}.{last}")}
    if len(last) == 3:
        readings.add(Decimal(first + "".join(groups)))
    elif "." not in spelling:
        readings.update(map(Decimal, [first, *groups]))
    return readings
