"""BIG-Bench Hard (Suzgun et al., 2022): an option's letter, a number, or a word or two. Nothing can verify them."""

import re
from typing import Any

import dspy

from rrs_program import MathAnswer

COLUMNS = ("input", "target")


class Signature(dspy.Signature):
    question: str = dspy.InputField()
    answer: MathAnswer = dspy.OutputField()


def fields(row: dict[str, str]) -> dict[str, str]:
    return {"question": row["input"], "answer": row["target"]}


def metric(example: dspy.Example, prediction: dspy.Prediction, trace: Any = None) -> bool:
    """An option may be named by its letter, its text, or both."""
    answer, gold = _bare(prediction.answer), _bare(example.answer)
    if options := dict(re.findall(r"^\(([A-Z])\) (.+)$", example.question, re.MULTILINE)):
        for letter, text in options.items():
            names = [_bare(name) for name in (letter, text, f"{letter} {text}", f"option {letter}")]
            if gold in names:
                return answer in names
    if re.fullmatch(r"-?\d+", gold):
        return answer.replace(" ", "") == gold
    return answer == gold


def _bare(text: str) -> str:
    text = re.sub(r"\\(?:text|math)\w*\{([^{}]*)\}", r" \1 ", text)
    if not re.search(r"\w", text):  # In one task the answer is made of brackets.
        return re.sub(r"[\\\s]", "", text)
    return " ".join(re.sub(r"[(){}$*:,\\]|\.(?!\d)", " ", text).lower().split())
