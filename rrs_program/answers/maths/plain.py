"""The comparisons that need no algebra: the same text, two numbers, two words."""

import re
from fractions import Fraction
from typing import NamedTuple

from rrs_program.answers.maths.text import number, squeezed, untext, words
from rrs_program.answers.maths.units import conflict, split_unit

# A decimal this long is a binary float that was printed, so its last digits are noise.
_PRINTED_FLOAT = re.compile(r"\.0*[1-9]\d{13,}")
# Dates, ranges, telephone and version numbers: 1-5 is not 2-6.
_LABEL = re.compile(r"\d+(?:-\d+)+|\d+(?:[/.]\d+){2,}")
# Against a gold answer that is a plain number, the K of "300 K" is a unit. Anywhere else it is a symbol.
_LETTER_UNIT = re.compile(r"([-\d.,]+(?: ?\\times 10\^\{-?\d+\})?) ([msgJKNVWL])")


class Tolerance(NamedTuple):
    relative: float = 0.0
    absolute: float = 0.0

    def around(self, gold: Fraction) -> Fraction:
        # Through text, so that 0.1 is a tenth and a value on the boundary is inside.
        return max(Fraction(str(self.relative)) * abs(gold), Fraction(str(self.absolute)))

    def allowing_for(self, *texts: str) -> "Tolerance":
        printed = any(_PRINTED_FLOAT.search(text) for text in texts)
        return self._replace(relative=max(self.relative, 1e-14)) if printed else self


def plainly_same(answer: str, gold: str, tolerance: Tolerance) -> bool | None:
    """Compare two tidied answers. None means that it takes more than this to tell."""
    if not answer or not gold:
        return False
    if squeezed(answer) == squeezed(gold):
        return True
    if _LABEL.fullmatch(untext(answer)) and _LABEL.fullmatch(untext(gold)):
        return False
    (answer_value, answer_unit), (gold_value, gold_unit) = split_unit(answer), split_unit(gold)
    given, wanted = number(answer_value), number(gold_value)
    if given is None and wanted is not None and (spaced := _LETTER_UNIT.fullmatch(answer)):
        given, answer_unit = number(spaced[1]), spaced[2]
    if given is not None and wanted is not None:
        if conflict(answer_unit, gold_unit):
            return False
        # With a sign on one side only, 25% may stand for 25 or for 0.25.
        readings = [given]
        if (answer_unit == "%") != (gold_unit == "%"):
            readings.append(given / 100 if answer_unit == "%" else given * 100)
        allowed = tolerance.allowing_for(answer, gold).around(wanted)
        return any(abs(reading - wanted) <= allowed for reading in readings)
    said, meant = words(answer), words(gold)
    if (said or given is not None) and (meant or wanted is not None):
        return said == meant
    return None
