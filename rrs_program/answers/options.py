"""Multiple choice: a problem lists its options as `(A) text`, and an answer names one by its letter or its text."""

import re
from collections.abc import Callable, Sequence
from string import ascii_uppercase

LETTERS = ascii_uppercase
_LINE = re.compile(r"(?m)^\(([A-Z])\) (.+)$")
_MARKUP = re.compile(r"\\(?:text|math)\w*\{([^{}]*)\}")
_LETTER = re.compile(r"(?is)(?:(?:option|choice) )?\(?(?P<letter>[a-z])(?:[).:]+[\s\\]*(?P<text>.*)|)")
_ANOTHER_LETTER = re.compile(r"(?:[,/&]|and\b|or\b)\s*\(?[A-Z]\b")


def listed(options: Sequence[str]) -> str:
    lines = [f"({letter}) {' '.join(text.split())}" for letter, text in zip(LETTERS, options, strict=False)]
    return "\n".join(["Options:", *lines, "Answer with the option's letter."])


def options_of(problem: str) -> dict[str, str]:
    """By letter. Empty unless each has a line of its own."""
    options = dict(_LINE.findall(problem))
    return options if len(options) > 1 and LETTERS.startswith("".join(options)) else {}


def letter_in(text: str) -> str | None:
    """Of a text that is only a letter, as `b`, `(B)` and `Option B` are."""
    named = _LETTER.fullmatch(text.strip())
    return named["letter"].upper() if named and not named["text"] else None


def spelt_as(text: str, options: dict[str, str]) -> list[str]:
    """The labels of the options that have this text. Its case is free, unless that tells them apart, as CO from Co."""
    if exact := [label for label, option in options.items() if option == text]:
        return exact
    alike = [label for label, option in options.items() if option.casefold() == text.casefold()]
    return alike if len(alike) == 1 else []


def names_option(answer: str, letter: str, options: dict[str, str], same: Callable[[str, str], bool]) -> bool:
    """By its letter, its text, or both. A letter with another option's text names neither."""

    def meant_by(text: str) -> list[str]:
        return spelt_as(text, options) or [label for label, option in options.items() if same(text, option)]

    said = _MARKUP.sub(r"\1", answer).strip(" *$")
    if (alone := letter_in(said)) in options:
        return alone == letter
    if spelt := spelt_as(said, options):
        return letter in spelt
    named = _LETTER.fullmatch(said)
    if named and named["letter"].upper() in options:
        if named["letter"].upper() != letter or _ANOTHER_LETTER.match(named["text"]):
            return False
        return letter in (meant_by(named["text"]) or [letter])
    if meant := meant_by(answer):
        return meant == [letter]
    return same(answer, letter)
