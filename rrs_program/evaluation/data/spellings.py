"""Dates and numbers as a region spells them. Where a cell can be read in two ways, the rest of its column decides."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from functools import cached_property, partial
from typing import Any

from rrs_program.errors import InputError
from rrs_program.tasks.outputs.base import members_of
from rrs_program.tasks.outputs.dates import in_iso_form

Reading = Callable[[str], Any]
"""A cell's value, or None if the cell cannot be read in this way."""

_POINT, _COMMA = "with a decimal point", "with a decimal comma"
_CURRENCY = re.compile(r"\s?[$€£¥₹]\s?")
_NEGATIVE = re.compile(r"\((.+)\)|[-−](.+)|(.+)-")
_DAY_AND_TIME = re.compile(r"(?i)(?P<day>.+?)(?:,?[ T](?P<time>\d\d?:\d\d(?::\d\d)?) ?(?P<half>[AP]M)?)?")
_DAY_COUNT = re.compile(r"\d{1,5}(?:[.,]\d+)?")
_OF_EITHER_CENTURY = range(2040, 2069)
"""Where `strptime` puts the years 40 to 68, which are more often of a birth."""
_POINT_GROUPS = re.compile(r"\.\d{3}[.,]\d")


class Column:
    """The cells of one typed field. `cells` is called only if one of them is in doubt."""

    def __init__(self, annotation: Any, cells: Callable[[], Iterable[str]]):
        kinds = set(members_of(annotation))
        self._cells = cells
        self._is_date = bool(kinds) and kinds <= {date, datetime}
        self._has_fractions = bool(kinds & {float, Decimal})
        self._readings: dict[str, Reading] = {}
        if self._is_date:
            self._readings = {
                "day first": partial(_moment, ("%d %m %Y", "%d %m %y", "%d %b %y")),
                "month first": partial(_moment, ("%m %d %Y", "%m %d %y", "%d %b %y")),
                "year first": _year_first,
            }
        elif kinds and kinds <= {int, float, Decimal}:
            self._readings = {_POINT: partial(self._number, ".", ","), _COMMA: partial(self._number, ",", ".")}

    def plainly(self, text: str) -> str:
        """As pydantic reads it. A cell that no reading fits stays as it is."""
        if self._is_date and _DAY_COUNT.fullmatch(text):
            raise InputError(f"{text!r} is a number, perhaps a spreadsheet's count of days; write it as 2026-12-31")
        values = self._values(text)
        if len(set(values.values())) > 1:
            values = self._settled(text, values)
        if not values:
            return text
        value = next(iter(values.values()))
        if self._is_date and value.year in _OF_EITHER_CENTURY and str(value.year) not in text:
            raise InputError(f"{text!r} may be in {value.year - 100} or {value.year}; write the whole year")
        return _spelt(value)

    def _values(self, text: str) -> dict[str, Any]:
        values = {name: read(text) for name, read in self._readings.items()}
        return {name: value for name, value in values.items() if value is not None}

    def _settled(self, text: str, values: dict[str, Any]) -> dict[str, Any]:
        fitting = self._fitting
        if _POINT in fitting and self._has_fractions and "," not in text:  # It is plain as it stands.
            fitting = {_POINT}
        elif self._has_fractions and "," not in text and not self._groups_by_points:
            fitting = set()  # One stray 2,5 does not make 3142 of 3.142.
        if len(fitting) == 1:
            return {name: values[name] for name in fitting}
        either = " or ".join(f"{_spelt(value)} ({name})" for name, value in values.items())
        why = "no other row shows which" if fitting else "other rows have both spellings"
        raise InputError(f"{text!r} may be {either}, and {why}; write the one that is meant")

    @cached_property
    def _fitting(self) -> set[str]:
        fitting = set(self._readings)
        for cell in self._cells():
            fitting &= self._values(cell).keys() or fitting
        return fitting

    @cached_property
    def _groups_by_points(self) -> bool:
        return any(map(_POINT_GROUPS.search, self._cells()))

    def _number(self, mark: str, separator: str, text: str) -> Decimal | None:
        digits = _CURRENCY.sub("", text)
        if negative := _NEGATIVE.fullmatch(digits):
            digits = negative[negative.lastindex or 0]
        group = rf"[{separator}\s'’]"
        whole = rf"\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"  # The last is India's.
        parts = re.fullmatch(rf"({whole})(?:[{mark}](\d+))?", digits)
        if not parts:
            return None
        fraction = parts[2] or ""
        if not self._has_fractions and (fraction.strip("0") or (mark, len(fraction)) == (",", 3)):
            return None  # Nobody writes the integer 1 as 1,000.
        sign = "-" if negative else ""
        return Decimal(sign + re.sub(r"\D", "", parts[1]) + (f".{fraction}" if fraction else ""))


def _year_first(text: str) -> datetime | None:
    return _moment(("%y %m %d",) if re.match(r"\d\d-\d\d-\d\d\b", text) else (), text)


def _moment(spellings: tuple[str, ...], text: str) -> datetime | None:
    parts = _DAY_AND_TIME.fullmatch(text)
    day = parts and _day(spellings, parts["day"])
    if not parts or not day or not parts["time"]:
        return day or None
    clock = parts["time"] if parts["time"].count(":") == 2 else f"{parts['time']}:00"
    spelling = "%I:%M:%S%p" if parts["half"] else "%H:%M:%S"
    with suppress(ValueError):
        return datetime.combine(day, datetime.strptime(clock + (parts["half"] or ""), spelling).time())
    return None


def _day(spellings: tuple[str, ...], text: str) -> datetime | None:
    with suppress(ValueError):
        return datetime.combine(date.fromisoformat(in_iso_form(text) or text), datetime.min.time())
    words = " ".join(re.sub(r"[./-]", " ", text).split())
    for spelling in spellings:
        with suppress(ValueError):
            return datetime.strptime(words, spelling)
    return None


def _spelt(value: Decimal | datetime) -> str:
    if isinstance(value, Decimal):
        return f"{value:f}"
    return value.isoformat().removesuffix("T00:00:00")
