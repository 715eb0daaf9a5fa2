"""The study's scales, and how a written mark is read. The judge and people are held to the same ones."""

import re
import unicodedata
from collections.abc import Callable

KINDS = {
    "logic": "a logical inconsistency or fallacy",
    "calculation": "a calculation error",
    "constraints": "a misread constraint or a missed edge case",
    "incomplete": "incomplete reasoning or an omission",
    "suboptimal": "a sub-optimal solution, such as one that is too slow",
    "other": "none of these, such as sound work with a badly written answer",
}
COHERENCE = "1 (poor: steps do not follow, or contradict each other) to 5 (excellent: every step follows)"
COMPLETENESS = "1 (poor: most of the needed steps are missing) to 5 (excellent: nothing needed is missing)"
FOUND_ERROR = (
    "yes if the critique names a real error that made the draft's answer wrong; "
    "no if it approves the draft, stays vague, or names only other things"
)

# With TRUE and FALSE as spreadsheets translate them.
_YES = {"yes", "y", "true", "correct", "right", "✓", "✔", "ja", "j", "wahr", "waar", "oui", "vrai", "sí", "si", "sì"}
_YES |= {"sim", "verdadero", "verdadeiro", "vero", "да", "истина", "是", "はい"}
_NO = {"no", "n", "false", "incorrect", "wrong", "✗", "✘", "nein", "nee", "falsch", "onwaar", "non", "faux", "não"}
_NO |= {"falso", "нет", "ложь", "否", "いいえ"}


def _word(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().strip().strip("*`'\"\u200b ").removesuffix(".")


def score(text: str) -> int:
    # Not "4,000", which may be four thousand.
    if match := re.fullmatch(r"\+?0?([1-5])(?:[.,]00?)?(?:e\+00)?(?: ?/ ?5)?", _word(text)):
        return int(match[1])
    raise ValueError("a whole number from 1 to 5")


def yes_or_no(text: str) -> bool:
    word = re.sub(r"\A([01])[.,]00?\Z", r"\1", _word(text))
    if word in _YES or word == "1":
        return True
    if word in _NO or word == "0":
        return False
    raise ValueError("yes or no")


def kind(text: str) -> str:
    if (word := _word(text).replace("-", "")) in KINDS:
        return word
    raise ValueError("one of " + ", ".join(KINDS))


READERS: dict[str, Callable[[str], bool | int | str]] = {
    "coherence": score,
    "completeness": score,
    "answer_correct": yes_or_no,
    "found_error": yes_or_no,
    "kind": kind,
}
"""By mark. Each raises a `ValueError` that says what it takes."""
