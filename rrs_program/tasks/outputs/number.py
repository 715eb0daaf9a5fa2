"""An `int` or a `float`."""

import json
import math
import re
from fractions import Fraction
from typing import Any

from pydantic.fields import FieldInfo

from rrs_program.tasks.outputs.base import Output, members_of, unwrappings

# A grammar must allow what a model commonly writes. Barred from the comma in 1,250, it would end on 1.
_INTEGER = r"-?[0-9]+(,[0-9][0-9][0-9])*"
_REAL = _INTEGER + r"(\.[0-9]+)?([eE][-+]?[0-9]+)?(( [0-9]+)?/[1-9][0-9]*)?"
_IN_LATEX = r"-?[0-9]*\\frac\{[0-9]+\}\{[1-9][0-9]*\}"
_MOST_LISTED = 101
BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")

_GROUPED = re.compile(r"[1-9]\d{0,2}(?:(?:,|\{,\}|,\\!|\\,)\d{3})+(?!\d)")
_LATEX_FRACTION = re.compile(r" ?\\[dt]?frac\{(\d+)\}\{(\d+)\}")
_POWER_OF_TEN = re.compile(r" ?\\(?:times|cdot) ?10\^(?:\{([-+]?\d+)\}|(\d))$")
_DECIMAL = re.compile(r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?")
_FRACTION = re.compile(r"(?:(\d+) )?(\d+)/([1-9]\d*)")
_LONGEST = 4000


def exact_number(text: str) -> Fraction:
    """A decimal, a fraction or a mixed number, plain or in LaTeX. A sum or a unit is a `ValueError`."""
    text = text.replace("\u2212", "-").replace(r"\frac{-", r"-\frac{")
    sign = -1 if text.startswith("-") else 1
    digits = re.sub(r"^[-+]?(?:\\?\$)?", "", text)
    if grouped := _GROUPED.match(digits):
        digits = re.sub(r"\D", "", grouped[0]) + digits[grouped.end() :]
    digits = _LATEX_FRACTION.sub(r" \1/\2", digits).strip()
    digits = _POWER_OF_TEN.sub(r"e\1\2", digits)
    if _DECIMAL.fullmatch(digits):
        return sign * Fraction(digits)
    if fraction := _FRACTION.fullmatch(digits):
        return sign * (int(fraction[1] or 0) + Fraction(int(fraction[2]), int(fraction[3])))
    raise ValueError("Input should be one plain number")


def short_range(schema: dict[str, Any]) -> range:
    """The integers of a rating or the like, which a model chooses among. Empty for any other schema."""
    lowest = schema.get("minimum", schema.get("exclusiveMinimum", -math.inf) + 1)
    highest = schema.get("maximum", schema.get("exclusiveMaximum", math.inf) - 1)
    if schema.get("type") != "integer" or not 0 <= highest - lowest < _MOST_LISTED:
        return range(0)
    return range(int(lowest), int(highest) + 1)


class Number(Output):
    def __init__(self, name: str, field: FieldInfo):
        super().__init__(name, field)
        self.kinds = members_of(field.annotation)
        self.pattern = _REAL if float in self.kinds else self._integers()
        if self.nullable:
            self.pattern += "|null|None"
        # In quotes, because a bare number has no end that a model would choose over another digit.
        self.schema = json.dumps({"type": "string", "pattern": f"^({self.pattern})$"})
        if float in self.kinds:
            self.pattern += f"|{_IN_LATEX}"

    @property
    def shape(self) -> str:
        shape = "a decimal number" if float in self.kinds else "an integer"
        return f"{shape}, or null" if self.nullable else shape

    def parse(self, text: str) -> Any:
        if len(text) > _LONGEST:
            raise ValueError("Input should be one plain number")
        bare = unwrappings(text)[-1]
        if self.nullable and bare in ("null", "None"):
            return None
        if float not in self.kinds:  # As a float, 50% may be 50 or 0.5.
            bare = re.sub(r" ?\\?%$", "", bare)
        number = exact_number(bare)
        if int in self.kinds and number.denominator == 1:
            return self.adapter.validate_python(int(number))
        if float not in self.kinds:
            raise ValueError("Input should be an integer")
        try:
            return self.adapter.validate_python(float(number))
        except OverflowError:
            raise ValueError("Input should be a finite number") from None

    def _integers(self) -> str:
        schema = self.adapter.json_schema()
        listed = short_range(schema.get("anyOf", [schema])[0])
        return "|".join(map(str, listed)) or _INTEGER
