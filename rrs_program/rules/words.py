"""Rules on words: those that a text must have or avoid, and how it opens and ends. Letter case does not count."""

import re
from collections.abc import Sequence

from pydantic import PositiveInt

from rrs_program.errors import InputError
from rrs_program.rules.length import UNSPACED
from rrs_program.rules.rule import Phrase, Rule
from rrs_program.rules.spelling import library

_LETTER = rf"[^\W_{UNSPACED}]"
_ALIKE = {"'": "['’]", "’": "['’]", '"': '["“”]', "“": '["“”]', "”": '["“”]'}
_WHOLE = re.compile(r"(?s).*[.!?:。！？\n][\"'”’)*]*\s*")
_NAMES = {",": "commas", "—": "em dashes", "!": "exclamation marks", ";": "semicolons"}


def pattern_of(phrase: str) -> str:
    """The phrase as whole words, with any spacing and either kind of quotation mark."""
    phrase = phrase.strip()
    words = ["".join(_ALIKE.get(sign, re.escape(sign)) for sign in word) for word in phrase.split()]
    before = f"(?<!{_LETTER})" if re.match(_LETTER, phrase[0]) else ""
    after = f"(?!{_LETTER})" if re.match(_LETTER, phrase[-1]) else ""
    return before + r"\s+".join(words) + after


@library
def includes(*phrases: Phrase, times: PositiveInt = 1, on: str | None = None) -> Rule:
    """Each of these words or phrases, at least so many times."""
    _require_some(phrases, "includes")
    patterns = {phrase: re.compile(pattern_of(phrase), re.I) for phrase in phrases}

    def fault(text: str, _: object) -> str:
        lacking = [phrase for phrase, pattern in patterns.items() if len(pattern.findall(text)) < times]
        if not lacking:
            return ""
        return f"It lacks {_listed(lacking)}." if times == 1 else f"It has {_listed(lacking)} too seldom."

    often = f" at least {times} times" if times > 1 else ""
    return Rule(f"Use exactly {_listed(phrases)}{often}.", fault, on)


@library
def excludes(*phrases: Phrase, on: str | None = None) -> Rule:
    """None of these words, phrases or punctuation marks."""
    _require_some(phrases, "excludes")
    barred = re.compile("|".join(map(pattern_of, phrases)), re.I)

    def fault(text: str, _: object) -> str:
        found = list(dict.fromkeys(match.lower() for match in barred.findall(text)))
        return f"It has {_listed(found)}." if found else ""

    return Rule(f"Do not use {_listed(phrases, 'or')}.", fault, on, barred=barred)


@library
def starts_with(opening: Phrase, *, on: str | None = None) -> Rule:
    """It opens with this text."""
    pattern = re.compile(rf"\s*{pattern_of(opening)}", re.I)
    demand = f'Start with exactly "{opening.strip()}".'

    def fault(text: str, _: object) -> str:
        return "" if pattern.match(text) else "It opens otherwise."

    def edit(text: str) -> str:
        """What the model wrote of the opening, after a label or with a slip, is not said twice."""
        echo = re.match(rf"(?s)[^\n]{{0,40}}?{pattern_of(opening)}[\"”*]*", text, re.I)
        rest = text[echo.end() :] if echo else text
        return f"{opening.strip()}\n\n{rest.strip()}".strip()

    if _WHOLE.fullmatch(opening):
        return Rule(demand, fault, on, edit=edit)
    return Rule(demand, fault, on, opening=opening.strip())


@library
def ends_with(ending: Phrase, *, on: str | None = None) -> Rule:
    """It ends on this text, or on that and a closing quotation mark."""
    words = pattern_of(ending.rstrip(".!? \n").strip() or ending)
    at_end = re.compile(rf'{pattern_of(ending)}"?\s*\Z', re.I)
    decorated = re.compile(rf"(?<![*_])[*_]*+{words}[\W_]*+\Z", re.I)

    def fault(text: str, _: object) -> str:
        return "" if at_end.search(text) else "It ends otherwise."

    def edit(text: str) -> str:
        quote = '"' if is_wrapped(text, '"') else ""
        text = text.rstrip().removesuffix(quote)
        if found := decorated.search(text):
            return text[: found.start()] + ending.strip() + quote
        return f"{text}\n\n{ending.strip()}{quote}"

    return Rule(f'End with exactly "{ending.strip()}", and write nothing after it.', fault, on, edit=edit)


@library
def wrapped_in(mark: Phrase = '"', *, on: str | None = None) -> Rule:
    """All of it stands between two of this mark."""

    def fault(text: str, _: object) -> str:
        return "" if is_wrapped(text, mark) else f"It does not both start and end with {mark}."

    def edit(text: str) -> str:
        text = text.strip()
        if text.count(mark) % 2:  # The model forgot one of the two.
            text = text.removeprefix(mark).removesuffix(mark)
        return f"{mark}{text}{mark}"

    return Rule(f"Put all of it between two {mark}.", fault, on, edit=edit, edit_order=1)


def is_wrapped(text: str, mark: str) -> bool:
    text = text.strip()
    return len(text) >= 2 * len(mark) and text.startswith(mark) and text.endswith(mark)


def _require_some(phrases: Sequence[str], rule: str) -> None:
    if not phrases:
        raise InputError(f"the rule {rule} needs at least one word")


def _listed(phrases: Sequence[str], last_joint: str = "and") -> str:
    *others, last = [_NAMES.get(phrase, f'"{phrase}"') for phrase in phrases]
    return f"{', '.join(others)} {last_joint} {last}" if others else last
