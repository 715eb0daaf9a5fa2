"""Tell a value from the unit written after it."""

import re

from rrs_program.answers.maths.text import number, untext

# Two answers that name different rows here disagree. Any other unit is only dropped.
_KNOWN = [
    "mm millimeter millimetre",
    "cm centimeter centimetre",
    "m meter metre",
    "km kilometer kilometre",
    "nm nanometer nanometre",
    "in inch inche",
    "ft foot feet",
    "yd yard",
    "mi mile",
    "mg milligram",
    "g gram",
    "kg kilogram",
    "lb pound",
    "ml milliliter millilitre",
    "l liter litre",
    "s sec second",
    "min minute",
    "h hr hour",
    "day",
    "week",
    "month",
    "year yr",
    "cent",
    "dollar",
    "degree deg",
    "radian rad",
    "am",
    "pm",
    "%",
    *("north", "south", "east", "west", "increase", "decrease", "profit gain", "loss"),
]
_NAMES = {name + plural: row.split()[0] for row in _KNOWN for name in row.split() for plural in ("", "s")}
_NAMES["ms"] = "ms"

_POWER = r"(?: ?\^ ?\{[-+]?\d\})?"
_PIECE = rf"(?:\\text\{{(?:[^{{}}]|\{{[^{{}}]*\}})*\}}|\\AA|\\mu(?= ?\\text)){_POWER}"
_TYPESET = re.compile(rf"{_PIECE}(?: ?+(?:/|\\cdot)?+ ?+{_PIECE})*+$")
_PLAIN = re.compile(
    rf" (?:[A-Za-z]{{3,}}|[cmkn]m|[km]g|m[lL]|ft|in|lb|hr|[ap]\.?m|[AP]M|[kM]?(?:eV|Hz|Pa)|kJ|[a-zJN]/[a-z]+){_POWER}"
    rf"(?:[ /][A-Za-z]+{_POWER})*$"
)
_CONSTANT = re.compile(r"(?=.*(?:\d|\\pi))(?:[^a-zA-Z\\=]|\\(?:pi|frac|sqrt|times|cdot|circ))++")
_SIGN = re.compile(r"(?P<percent>%)$|(?P<degree>\^ ?\\circ) ?(?P<scale>[CF])?$|\\Omega$")
_BASE = re.compile(r"\(?(\d[\dA-F.]*)\)? ?_ ?\{?(\d+)\}?")
_MODULUS = re.compile(r"(-?\d+) ?\\pmod ?\{?(\d+)\}?")
# These change the value that they follow, or add another, so they are never a unit.
_NOT_A_UNIT = re.compile(
    r"\b(?:or|and|not|no|if|when|unless|except|than|least|most|more|less|fewer|plus|minus|times|over|squared|cubed|"
    r"alpha|beta|gamma|theta|lambda|omega|factorial|root|half|halves|thirds?|quarters|fourths?|fifths?|dozen|"
    r"wrong|incorrect|impossible)\b"
    r"|(?<![-{^\d])\d|[=<>]"
)


def split_unit(text: str) -> tuple[str, str]:
    """A tidied answer's value, and its unit or "". A bare letter is a symbol, never a unit."""
    if base := _BASE.fullmatch(text):
        return base[1], f"base {base[2]}"
    if residue := _MODULUS.fullmatch(text):
        return residue[1], f"mod {residue[2]}"
    value, unit = text, ""
    if match := _TYPESET.search(text):
        head = text[: match.start()].strip()
        if re.search(r"(?:[\d})\]%]|\\pi|\\circ)$", untext(head)) and not _NOT_A_UNIT.search(untext(match[0])):
            value, unit = head, untext(match[0])
    plain = untext(value)
    match = _PLAIN.search(plain)
    if match and _CONSTANT.fullmatch(plain[: match.start()]) and not _NOT_A_UNIT.search(match[0]):
        value, unit = plain[: match.start()], match[0]
    if sign := _SIGN.search(value):
        head = value[: sign.start()].strip()
        if number(head) is not None or (sign["degree"] and not re.search(r"\\(?:sin|cos|tan|cot|sec|csc|circ)", head)):
            scale = sign["scale"] or (unit if sign["degree"] and unit in ("C", "F") else "")
            value, unit = (
                head,
                f"°{scale}" if scale else "%" if sign["percent"] else "degree" if sign["degree"] else "ohm",
            )
    unit = unit.replace(".", "").strip().casefold()
    return value, _NAMES.get(unit, unit)


def conflict(first: str, second: str) -> bool:
    """Whether the two are plainly different units."""
    known = all(unit in _NAMES or unit.startswith(("base ", "mod ")) for unit in (first, second))
    return first != second and (known or {first, second} == {"°c", "°f"})
