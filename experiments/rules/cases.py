"""A problem with its rules and its grader."""

import json
import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dspy

Outputs = dict[str, Any]


@dataclass
class Case:
    id: str
    signature: type[dspy.Signature]
    inputs: dict[str, Any]
    rules: list[Any]
    is_right: Callable[[Outputs], bool]
    """Of the outputs, in JSON's types."""
    budget: int = 512


def read_rows(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def split_of(rows: list[Any], split: str, *, tuning: int, test: int) -> list[Any]:
    rows = list(rows)
    random.Random(0).shuffle(rows)
    if split == "tune":
        return rows[:tuning]
    return rows[tuning : tuning + test]
