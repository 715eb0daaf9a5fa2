"""Multiple choice: a problem lists its options as `(A) text`, and an answer names one by its letter or its text."""

import re
from collections.abc import Callable, Sequence
from string import ascii_uppercase

LETTERS = ascii_uppercase
_LINE = re.compile(r"(?m)^\(([A-Z])\) (.+)$")
_MARKUP = re.compile(r"\\(?:text|math)\w*\{([^{}]*)\}")
_LETTER = re.compile(r"(?is)(?:(?:option|choice) )?\(?(?P<letter>[a-z])(?:[).:]+[\s\\]*(?P<text>.*)|)")


def listed(options: Sequence[str]) -> str:
    lines = [f"({letter}) {' '.join(text.split())}" for letter, text in zip(LETTERS, options, strict=False)]
    return "\n".join(["Options:", *lines, "Answer with the option's letter."])


def options_of(problem: str) -> dict[str, str]:
    """By letter."""
    return dict(_LINE.findall(problem))


def letter_in(text: str) -> str | None:
    """Of a text that is only a letter, as `b`, `(B)` and `Option B` are."""
    named = _LETTER.fullmatch(text.strip())
    return named["letter"].upper() if named and not named["text"] else None


def names_option(answer: str, letter: str, options: dict[str, str], same: Callable[[str, str], bool]) -> bool:
    """By its letter, its text, or both. A letter with another option's text names neither."""
    named = _LETTER.fullmatch(_MARKUP.sub(r"\1", answer).strip(" *$"))
    if named and named["letter"].upper() in options:
        return named["letter"].upper() == letter and (not named["text"] or same(named["text"], options[letter]))
    return same(answer, options[letter])
