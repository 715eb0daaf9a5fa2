"""Compare answers that have parts: lists, tuples, sets, intervals, matrices, names and relations.

Both sides are always read whole. What cannot be read equals only its own text, never a fragment of itself.
"""

import re
from itertools import chain

from rrs_program.answers.maths.intervals import as_intervals
from rrs_program.answers.maths.plain import Tolerance, plainly_same
from rrs_program.answers.maths.text import THOUSANDS, enclosed, number, split, squeezed, ungroup, untext, words
from rrs_program.answers.maths.units import conflict, split_unit
from rrs_program.answers.maths.values import same_relation, same_value, verified

_CONNECTIVE = re.compile(r"\\text\{[ ,]*(?:and|or) *\}|\b(?:and|or)\b")
_REMARK = re.compile(
    r"[ ,(]*(?:\\text\{[ ,(]*)?(?:\bfor (?:all|every)\b[^=<>]*|\\forall[^=<>]*"
    r"|\b(?:where|for)\b[^=<>]{0,40}\b(?:integers?|constants?)[ .})]*)$"
    r"|[ ,(]*\\text\{[ ,(]*(?:for|if|provided) ?\}(?:[^=<>,]*\\ne\b[^=<>,]*| ?[a-z] ?(?:>|\\ge) ?0\)?)$"
    r"|(?:,|\\text\{ ?(?:where|for) ?\}) ?[a-zA-Z] ?\\in ?\\mathbb\{[ZR]\}$"
    r"|(?<=\S)[ ,(]*(?:\\text\{[ ,(]*)?(?:\bfor (?:all|every|any|each|some)\b[a-z }]{0,30}|\\forall ?[a-z] ?)"
    r"(?:(?:>|\\ge|\\ne) ?\d|\\in ?\\mathbb\{[NZR]\})?[ .})]*$"
)
_CHOICE = re.compile(r"(?:\( ?([A-J]) ?\)|([A-J])[).:]) ?(?![-+*/^=,]|and\b|or\b)(\S.*)")
_MATRIX = re.compile(r"[(\[]? ?\\begin\{([pb]?matrix|array)\}(?:\{[lcr]+\})?(.*)\\end\{\1\} ?[)\]]?")
_STACKED = re.compile(r"\\begin\{(cases|array)\}(?:\{[lcr]\})?([^&]*)\\end\{\1\}")
_NAME = re.compile(
    r"(?:\\angle ?[A-Z][\w{} ]*|(?P<letter>[a-zA-Z]|\\[a-zA-Z]+)(?P<index> ?_ ?(?:\w|\{.*\}))?"
    r" ?(?:\((?P<argument>[a-zA-Z, ]+)\))?|\([a-zA-Z, ]+\))"
)
_INEQUALITY = r"(<|>|\\[lgn]e\b)"


def same_answer(answer: str, gold: str, tolerance: Tolerance) -> bool:
    """Compare two tidied answers."""
    answer, gold = _REMARK.sub("", answer), _REMARK.sub("", gold)
    # 1,250 is one number or two. It is one when the other side is no list.
    one_answer, one_gold = (THOUSANDS.sub(lambda match: match[0].replace(",", ""), text) for text in (answer, gold))
    if "," not in one_answer + one_gold and _same(one_answer, one_gold, tolerance):
        return True
    return _same(_open_text(answer), _open_text(gold), tolerance)


def _open_text(text: str) -> str:
    r"""The inside of a `\text{}` that holds the whole answer."""
    whole = enclosed(text.removeprefix(r"\text")) if text.startswith(r"\text{") else None
    return whole[1].strip() if whole else text


def _same(answer: str, gold: str, tolerance: Tolerance) -> bool:
    answer, gold = ungroup(answer), ungroup(gold)
    if (plain := plainly_same(answer, gold, tolerance)) is not None:
        return plain
    if (choice := _same_choice(answer, gold, tolerance)) is not None:
        return choice
    if (region := _same_region(answer, gold, tolerance)) is not None:
        return region
    if _is_set_and_tuple(answer, gold) or _is_set_and_tuple(gold, answer):
        return False
    answers, golds = _items(answer), _items(gold)
    if (answers, golds) == ([answer], [gold]):
        return _same_item(answer, gold, tolerance)
    if len(answers) == 1 < len(golds):
        return _in_order(_coordinates(split(answers[0], "=")[-1]), golds, tolerance)
    if len(golds) == 1 < len(answers):
        # Either a tuple without its brackets, or one value written in several ways.
        coordinates = _coordinates(split(golds[0], "=")[-1])
        return _in_order(answers, coordinates, tolerance) or all(_same(item, golds[0], tolerance) for item in answers)
    return _in_any_order(answers, golds, tolerance)


def _is_set_and_tuple(first: str, second: str) -> bool:
    return first.startswith(r"\{") and len(_items(first)) > 1 and bool(_coordinates(second))


def _same_choice(answer: str, gold: str, tolerance: Tolerance) -> bool | None:
    """Where a side reads like `(B) 12`, the other may give the letter or the value."""
    given, wanted = (_CHOICE.fullmatch(untext(text)) for text in (answer, gold))
    if any(match and re.search(r"\( ?[A-J] ?\)|\b(?:or|and) [A-J]\b", match[3]) for match in (given, wanted)):
        return None
    letters = [
        (match[1] or match[2]).lower() if match else words(text) for match, text in ((given, answer), (wanted, gold))
    ]
    if not given and not wanted:
        return None
    if all(letter and len(letter) == 1 for letter in letters):
        return letters[0] == letters[1]
    return _same(given[3] if given else answer, wanted[3] if wanted else gold, tolerance)


def _same_region(answer: str, gold: str, tolerance: Tolerance) -> bool | None:
    """Compare parts of the real line, whether written as inequalities or as unions of intervals."""
    given, wanted = as_intervals(answer), as_intervals(gold)
    if not given or not wanted or (given.pieces, wanted.pieces) == ([answer], [gold]):
        return None
    if given.variable and wanted.variable and given.variable != wanted.variable:
        return None
    if _in_any_order(given.pieces, wanted.pieces, tolerance):
        return True
    unions = [r" \cup ".join(side.pieces) for side in (given, wanted)]
    return len(given.pieces) != len(wanted.pieces) and verified(*unions)


def _items(text: str) -> list[str]:
    """The members of a list or a set, with each plus-or-minus written out."""
    text = re.sub(r"^(?:[a-zA-Z]|\([a-zA-Z, ]+\)) ?(?:\\in|=) ?(?=\\\{)", "", text)
    if stacked := _STACKED.fullmatch(text):
        text = stacked[2]
    elif (inner := enclosed(text)) and inner[0] == r"\{":
        text = inner[1]
    text = re.sub(r"(\\text\{[^{}]*?[a-z])(?:,? (?:and|or)|,) *\}", r"\1},", text)  # 6 \text{ cats and } 2
    items = [item for item in split(_CONNECTIVE.sub(",", text), "[,;⏎]") if item]
    return list(chain.from_iterable(map(_both_signs, items)))


def _both_signs(item: str) -> list[str]:
    if not re.search(r"\\pm\b", item):
        return [item]
    # The signs of a tuple's coordinates are independent, unless a \mp ties them together.
    count = 1 if _coordinates(item) and r"\mp" not in item else 0
    signed = [re.sub(r"\\pm\b", up, item, count=count).replace(r"\mp", down) for up, down in ("+-", "-+")]
    return list(chain.from_iterable(map(_both_signs, signed)))


def _coordinates(text: str) -> list[str]:
    """The entries of a tuple or a vector, and none for anything else."""
    if rows := _rows(text):
        return list(chain.from_iterable(rows)) if len(rows) == 1 or all(len(row) == 1 for row in rows) else []
    inner = enclosed(text)
    entries = split(inner[1], "[,;]") if inner else []
    # Square brackets around two entries make an interval.
    brackets = ("()", r"\langle\rangle", "[]") if len(entries) > 2 else ("()", r"\langle\rangle")
    return entries if inner and len(entries) > 1 and inner[0] + inner[2] in brackets else []


def _rows(text: str) -> list[list[str]]:
    matrix = _MATRIX.fullmatch(text)
    return [split(row, "&") for row in split(matrix[2], "⏎") if row] if matrix else []


def _in_order(answers: list[str], golds: list[str], tolerance: Tolerance) -> bool:
    return len(answers) == len(golds) > 0 and all(_same(a, g, tolerance) for a, g in zip(answers, golds, strict=True))


def _in_any_order(answers: list[str], golds: list[str], tolerance: Tolerance) -> bool:
    """Whether the two can be paired off. Under a tolerance the first fit may not be the right one."""
    holder: dict[int, int] = {}

    def place(answer: int, tried: set[int]) -> bool:
        for index, gold in enumerate(golds):
            if index not in tried and _same(answers[answer], gold, tolerance):
                tried.add(index)
                if index not in holder or place(holder[index], tried):
                    holder[index] = answer
                    return True
        return False

    return len(answers) == len(golds) > 0 and all(place(answer, set()) for answer in range(len(answers)))


def _same_item(answer: str, gold: str, tolerance: Tolerance) -> bool:
    given, wanted = split(answer, _INEQUALITY), split(gold, _INEQUALITY)
    if len(given) > 1 or len(wanted) > 1:
        return len(given) == len(wanted) == 3 and same_relation(given, wanted)
    if len(forms := split(answer, r"\\approx")) > 1:
        return any(_same(form, gold, tolerance) for form in _exact_and_rounded(forms))
    if len(forms := split(gold, r"\\approx")) > 1:
        return any(_same(answer, form, tolerance) for form in _exact_and_rounded(forms))
    given, wanted = split(answer, "="), split(gold, "=")
    if len(given) > 1 or len(wanted) > 1:
        return _same_equation(given, wanted, tolerance)
    if _coordinates(answer) and _coordinates(gold):
        return _in_order(_coordinates(answer), _coordinates(gold), tolerance)
    if (rows := _rows(answer)) and (gold_rows := _rows(gold)):
        return len(rows) == len(gold_rows) and all(map(_in_order, rows, gold_rows, [tolerance] * len(rows)))
    if "matrix}" in answer and "matrix}" in gold:
        return verified(answer, gold)
    first, second = enclosed(answer), enclosed(gold)
    if first and second and first[::2] == second[::2] and "," in gold:
        return _in_order(split(first[1], ","), split(second[1], ","), tolerance)
    return _same_quantity(answer, gold, tolerance)


def _exact_and_rounded(forms: list[str]) -> list[str]:
    """What `x = 1/3 ≈ 0.33` offers. In `x ≈ 0.33` the name is no value."""
    return [forms[-1]] if _NAME.fullmatch(forms[0]) and forms[0] != r"\pi" else [forms[0], forms[-1]]


def _same_equation(given: list[str], wanted: list[str], tolerance: Tolerance) -> bool:
    """Compare the sides of two chains of equalities, of which one may be a lone value."""
    if len(wanted) == 1:
        # An equation such as x + y - 3 = 0 states no value.
        if number(given[-1]) == 0 and len(given) == 2 and re.search(r"[a-z].*[-+] ?\d+$", given[0]):
            return False
        return _same(given[-1], wanted[0], tolerance)
    name = _NAME.fullmatch(wanted[0])
    if len(given) == 1:
        # A lone number answers x = 1, but not 2x + z = 1.
        defines = name or len(wanted) > 2 or len(split(wanted[0], "[-+]")) == 1
        return bool(defines) and _same(given[0], wanted[-1], tolerance)
    other = _NAME.fullmatch(given[0])
    if squeezed(given[0]) == squeezed(wanted[0]):
        if _same(given[-1], wanted[-1], tolerance):
            return True
    elif name and other and _one_name(other, name):
        value = given[-1]
        if name["argument"] and other["argument"]:
            value = re.sub(rf"\\[a-zA-Z]+|({other['argument']})", lambda m: name["argument"] if m[1] else m[0], value)
        return _same(value, wanted[-1], tolerance)
    return same_relation([given[0], "=", given[-1]], [wanted[0], "=", wanted[-1]])


def _one_name(first: re.Match[str], second: re.Match[str]) -> bool:
    """Whether two left sides name one thing: `m` and `m_{max}` do, `x` and `y` or `x_1` and `x_2` do not."""
    indices = {re.sub(r"[{} ]", "", match["index"]) for match in (first, second) if match["index"]}
    return bool(first["letter"]) and first["letter"].lower() == (second["letter"] or "").lower() and len(indices) < 2


def _same_quantity(answer: str, gold: str, tolerance: Tolerance) -> bool:
    (answer, answer_unit), (gold, gold_unit) = split_unit(answer), split_unit(gold)
    if len(given := split(answer, ":")) > 1 and len(wanted := split(gold, ":")) > 1:
        # 3:30 may be a time, so it is not reduced like a ratio.
        return not conflict(answer_unit, gold_unit) and _in_order(given, wanted, tolerance)
    if not conflict(answer_unit, gold_unit) and same_value(answer, gold, tolerance):
        return True
    for unit, factor in (("%", r"\frac{1}{100}"), ("degree", r"\frac{\pi}{180}")):
        if {answer_unit, gold_unit} in ({unit, ""}, {unit, "radian"}):
            if answer_unit == unit:
                return same_value(rf"({answer}) \cdot {factor}", gold, tolerance)
            return same_value(rf"({answer}) / ({factor})", gold, tolerance)
    return False
