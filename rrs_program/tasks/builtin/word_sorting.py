"""BIG-Bench Hard's word sorting. The question is all that it takes to check an order."""

from collections import Counter
from itertools import pairwise
from typing import Any

import dspy

from rrs_program import Check

COLUMNS = ("input", "target")


class Signature(dspy.Signature):
    question: str = dspy.InputField()
    words: str = dspy.OutputField(desc="the sorted words, with a space between them")


def fields(row: dict[str, str]) -> dict[str, str]:
    return {"question": row["input"], "words": row["target"]}


def verifier(inputs: dict[str, str], prediction: dspy.Prediction) -> Check:
    given, words = Counter(_words(inputs["question"].rpartition("List:")[2])), _words(prediction.words)
    faults = [f'"{word}" is missing.' for word in given - Counter(words)]
    faults += [f'"{word}" is not in the list, or is there too often.' for word in Counter(words) - given]
    faults += [f'"{later}" must come before "{word}".' for word, later in pairwise(words) if later < word]
    return Check(not faults, " ".join(faults))


def metric(example: dspy.Example, prediction: dspy.Prediction, trace: Any = None) -> bool:
    return _words(prediction.words) == _words(example.words)


def _words(text: str) -> list[str]:
    return text.lower().replace(",", " ").split()
