"""BIG-Bench Hard (Suzgun et al., 2022): an option's letter, a number, or a word or two. Nothing can verify them."""

import re
from typing import Any

import dspy

from rrs_program import MathAnswer

COLUMNS = ("input", "target")
_LISTS_NO_OPTIONS = re.compile(r"^Is the following sentence plausible\?|tell the truth\?$")
_IT_IS = r"(?:(?:it|this|(?:the|this) sentence) is )?"
_NO_HEDGE = r"\b(?! ?/| (?:and|or|yes|no|idea|clue|answer|way to)\b)"
_YES = re.compile(rf"(?:yes|true|{_IT_IS}plausible|(?:\w+ )?tells the truth){_NO_HEDGE}")
_NO = re.compile(rf"(?:no|false|{_IT_IS}(?:im|not )plausible|(?:\w+ )?(?:lies|does not tell)){_NO_HEDGE}")


class Signature(dspy.Signature):
    question: str = dspy.InputField()
    answer: MathAnswer = dspy.OutputField()


def fields(row: dict[str, str]) -> dict[str, str]:
    """Two tasks want yes or no, and do not say so."""
    question = row["input"]
    if _LISTS_NO_OPTIONS.search(question):
        question += "\nOptions:\n- Yes\n- No"
    return {"question": question, "answer": row["target"]}


def metric(example: dspy.Example, prediction: dspy.Prediction, trace: Any = None) -> bool:
    """An option may be named by its letter, its text, or both."""
    answer, gold = _bare(prediction.answer), _bare(example.answer)
    options = dict(re.findall(r"^\(([A-Z])\) (.+)$", example.question, re.MULTILINE))
    if text := options.get(letter := gold.upper()):
        return answer in [_bare(name) for name in (letter, text, f"{letter} {text}", f"option {letter}")]
    if gold in ("yes", "no"):
        return bool((_YES if gold == "yes" else _NO).match(answer))
    if re.fullmatch(r"-?\d+", gold):
        return answer.replace(" ", "").replace("−", "-") == gold
    letters = [letter.lower() for letter, text in options.items() if _bare(text) == gold]
    return answer in (gold, *letters)


def _bare(text: str) -> str:
    text = re.sub(r"\\(?:text|math)\w*\{([^{}]*)\}", r" \1 ", text)
    if not re.search(r"\w", text):  # Older runs have `dyck_languages` under this kind.
        return re.sub(r"[\\\s]", "", text)
    return " ".join(re.sub(r"[(){}$*:,\\]|\.(?!\d)", " ", text).lower().split())
