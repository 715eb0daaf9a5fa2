"""Questions on a passage, half of which it does not answer. The rule is a sentence."""

import random
from functools import partial
from pathlib import Path
from typing import Any

from experiments.rules.cases import Case, Outputs, read_rows
from experiments.typed.tasks import LONGEST_PASSAGE, TUNING, grounded_answer

RULES = ["If the passage does not answer the question, `answerable` is false and the answer says so."]
TEST = 200


def load(folder: Path, split: str) -> list[Case]:
    return list(map(case_of, rows_of(folder, split)))


def rows_of(folder: Path, split: str) -> list[dict[str, Any]]:
    """The tuning split is that of `experiments.typed`. The test is the other short passages, and the next longest."""
    rows = read_rows(folder / "clapnq.jsonl")
    short = [row for row in rows if length(row) <= LONGEST_PASSAGE]
    longer = sorted((row for row in rows if length(row) > LONGEST_PASSAGE), key=length)
    random.Random(0).shuffle(short)
    tuning = TUNING["clapnq"]
    splits = {"tune": short[:tuning], "test": (short[tuning:] + longer)[:TEST]}
    return splits[split]


def length(row: dict[str, Any]) -> int:
    return len(" ".join(row["sentences"]))


def case_of(row: dict[str, Any]) -> Case:
    typed = grounded_answer(row)
    return Case(typed.id, typed.signature, typed.inputs, RULES, partial(answers_or_declines, row["answerable"]))


def answers_or_declines(answerable: bool, outputs: Outputs) -> bool:
    return outputs["answerable"] == answerable
