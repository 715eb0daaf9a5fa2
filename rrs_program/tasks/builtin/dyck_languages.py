"""BIG-Bench Hard's bracket closing. Its answers hold lone braces, so they cannot stand in a box."""

import re
from typing import Any

import dspy

COLUMNS = ("input", "target")


class Signature(dspy.Signature):
    question: str = dspy.InputField()
    brackets: str = dspy.OutputField(desc="the closing brackets that are missing, with a space between them")


def fields(row: dict[str, str]) -> dict[str, str]:
    return {"question": row["input"], "brackets": row["target"]}


def metric(example: dspy.Example, prediction: dspy.Prediction, trace: Any = None) -> bool:
    """The answer may also be the whole sequence."""
    begun = _brackets(example.question.rpartition("Input:")[2])
    missing = _brackets(example.brackets)
    return _brackets(prediction.brackets) in (missing, begun + missing)


def _brackets(text: str) -> list[str]:
    return re.findall(r"[][(){}<>]", text)
