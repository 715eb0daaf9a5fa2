"""The options of a multiple-choice table, and which of them its gold answer names."""

import ast
import re
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from rrs_program.answers.options import LETTERS, letter_in, spelt_as
from rrs_program.errors import InputError
from rrs_program.evaluation.data.tables import Row, is_blank

LISTS = ("choices", "options")
_ONE_OPTION = re.compile(r"(?:option|choice|answer|opt|op)_?(?:[a-j]|\d)|\(?[a-j]\)?")
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_NUMPY = re.compile(rf"\[\s*+(?:(?:{_QUOTED})\s*+)++\]")
_LABELLED = re.compile(r"(?i)[\W_]*+a ?[).:\]]")
_NUMBER = re.compile(r"-?[\d.,/]+")
_BY_LETTER, _BY_TEXT = "by its letter", "by its text"

Options = dict[str, str]
"""Their texts, by the table's own labels."""


def option_columns(row: Row) -> list[str]:
    """One that lists the options, or one for each."""
    if names := [name for name in LISTS if name in row]:
        return names[:1]
    names = sorted(filter(_ONE_OPTION.fullmatch, row))
    is_a_series = len(names) > 1 and names[0].rstrip(")").endswith(("a", "0", "1"))
    return names if is_a_series else []


class Choices:
    """A gold answer may name its option by letter, text or place. The way that suits the most rows holds for all."""

    def __init__(self, columns: list[str], rows: Iterable[Row], gold_of: Callable[[Row], str]):
        self.columns = columns
        fits: Counter[str] = Counter()
        asked = 0
        are_numbers = True
        for row in rows:
            with suppress(InputError):  # It is refused when its turn comes.
                if options := self.options(row):
                    fits.update(_places(gold_of(row), options).keys())
                    asked += 1
                    are_numbers &= all(map(_NUMBER.fullmatch, options.values()))
        most = max(fits.values(), default=0)
        self._ways = [way for way, count in fits.items() if count == most]
        if _BY_LETTER in self._ways:
            self._ways = [_BY_LETTER]
        suits = 2 * most > asked
        if len(columns[0]) == 1:  # Columns a, b and c may as well be an equation's.
            may_be_operands = are_numbers and len(columns) < 4 and _BY_LETTER not in self._ways
            self.columns = columns if suits and not may_be_operands else []
        elif columns[0].startswith("answer"):  # They may as well be further right answers.
            self.columns = columns if suits and _BY_TEXT not in self._ways else []

    def options(self, row: Row) -> Options:
        """Empty if the row has none, or has them as one text."""
        if len(self.columns) == 1:
            options = _listed(row.get(self.columns[0]))
        else:
            options = {letter: row.get(name) for letter, name in zip(LETTERS, self.columns, strict=False)}
        options = {label: text for label, text in options.items() if not is_blank(text)}
        if len(options) > len(LETTERS):
            raise InputError(f"has {len(options)} options, and the most is {len(LETTERS)}")
        return {label: _unlabelled(label, str(text)) for label, text in options.items()}

    def as_one_text(self, row: Row, gold: str) -> str:
        cell = row.get(self.columns[0]) if len(self.columns) == 1 else None
        text = cell.strip() if isinstance(cell, str) else ""
        if text and letter_in(gold) and not _LABELLED.match(text):
            raise InputError(
                f"the gold answer is a letter, and the options {text[:80]!r} have none; put | between them"
            )
        return text

    def letter(self, gold: str, options: Options) -> str:
        places = _places(gold, options)
        letters = {way: LETTERS[places[way]] for way in self._ways if way in places}
        if not letters:
            raise InputError(f"the gold answer {gold!r} names none of the options; write the right one's letter")
        if len(set(letters.values())) > 1:
            either = " or ".join(f"{letter} ({way})" for way, letter in letters.items())
            raise InputError(f"the gold answer {gold!r} may name option {either}; write the right one's letter")
        return next(iter(letters.values()))


def _listed(cell: Any) -> dict[str, Any]:
    if isinstance(cell, str):
        cell = _parsed(cell.strip())
    if isinstance(cell, list) and all(isinstance(option, dict) and "text" in option for option in cell):
        return {str(option.get("label", place)): option["text"] for place, option in enumerate(cell)}
    if isinstance(cell, list):
        return {LETTERS[place] if place < len(LETTERS) else str(place): text for place, text in enumerate(cell)}
    if isinstance(cell, dict) and isinstance(cell.get("text"), list):
        return dict(zip(map(str, cell.get("label") or LETTERS), cell["text"], strict=False))
    if isinstance(cell, dict):
        return {str(label): text for label, text in cell.items()}
    return {}


def _parsed(text: str) -> Any:
    with suppress(ValueError, SyntaxError, RecursionError):
        if _NUMPY.fullmatch(text):  # It has no commas, so Python would join its texts.
            return [ast.literal_eval(option) for option in re.findall(_QUOTED, text)]
        if text.startswith(("[", "{")):
            return ast.literal_eval(text)
    if _LABELLED.match(text):
        return text
    for separator in ("\n", "|", ";"):
        parts = text.split(separator)
        if len(parts) > 1 and all(map(_is_whole, parts)):
            return parts
    return text


def _is_whole(option: str) -> bool:
    """A separator inside brackets, as in P(A|B), leaves two halves."""
    opened = sum(map(option.count, "([{"))
    closed = sum(map(option.count, ")]}"))
    return bool(option.strip()) and opened == closed


def _unlabelled(label: str, text: str) -> str:
    return re.sub(rf"^\(?{re.escape(label)}\)\s*(?=\S)", "", text.strip())


def _places(gold: str, options: Options) -> dict[str, int]:
    """For each way in which it names an option, that option's place."""
    labels = [label.upper() for label in options]
    places = {}
    if (label := letter_in(gold) or gold) in labels:
        places[_BY_LETTER] = labels.index(label)
    if spelt := spelt_as(gold, options):
        places[_BY_TEXT] = list(options).index(spelt[0])
    for first in (0, 1):
        if re.fullmatch(r"\d\d?", gold) and 0 <= int(gold) - first < len(options):
            places[f"counted from {first}"] = int(gold) - first
    return places
