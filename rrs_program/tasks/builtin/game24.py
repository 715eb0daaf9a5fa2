"""The Game of 24: combine four numbers into 24. There is no gold answer, since any expression that works is right."""

import ast
import operator
import random
import re
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from functools import cache
from itertools import combinations, combinations_with_replacement, product
from typing import Any

import dspy

from rrs_program import Check

COLUMNS = ("puzzles",)
_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}
_SPELLINGS = {r"\\times|\\cdot|[\u00d7\u00b7x]": "*", r"\\div|\u00f7": "/", r"\u2212": "-", r"\\left|\\right|[$`]": ""}


class Signature(dspy.Signature):
    """Make 24 from these four numbers with +, -, *, / and brackets. Use each number exactly once."""

    numbers: str = dspy.InputField()
    expression: str = dspy.OutputField(desc="the expression alone")


def fields(row: dict[str, str]) -> dict[str, str]:
    return {"numbers": row["puzzles"]}


def verifier(inputs: dict[str, str], prediction: dspy.Prediction) -> Check:
    text = prediction.expression
    for spelling, sign in _SPELLINGS.items():
        text = re.sub(spelling, sign, text)
    text = max(text.split("="), key=len).strip()
    used, given = (sorted(re.findall(r"\d+", numbers[:200]), key=int) for numbers in (text, inputs["numbers"]))
    try:
        value = _value(ast.parse(text, mode="eval").body)
    except ZeroDivisionError:
        return Check(False, f"{text} divides by zero.")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return Check(False, "That is not an expression of whole numbers, +, -, *, / and brackets.")
    faults = [f"It uses {', '.join(used)}, and must use {', '.join(given)}."] * (used != given)
    faults += [f"{text} is {value}, not 24."] * (value != 24)
    return Check(not faults, " ".join(faults))


def metric(example: dspy.Example, prediction: dspy.Prediction, trace: Any = None) -> Check:
    return verifier({"numbers": example.numbers}, prediction)


def rows() -> Iterator[dict[str, str]]:
    """All 1,362 hands of the cards 1 to 13 that can be solved, in a fixed random order."""
    hands = list(combinations_with_replacement(range(1, 14), 4))
    for hand in random.Random(0).sample(hands, len(hands)):
        if 24 in _reachable(hand):
            yield {"id": "-".join(map(str, hand)), "puzzles": " ".join(map(str, hand))}


def _value(node: ast.expr) -> Fraction:
    if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
        return Fraction(_OPERATORS[type(node.op)](_value(node.left), _value(node.right)))
    if isinstance(node, ast.Constant) and type(node.value) is int:
        return Fraction(node.value)
    raise ValueError


@cache
def _reachable(hand: tuple[int, ...]) -> set[Fraction]:
    found = {Fraction(hand[0])} if len(hand) == 1 else set()
    for left in {part for size in range(1, len(hand)) for part in combinations(hand, size)}:
        right = list(hand)
        for number in left:
            right.remove(number)
        for one, other, combine in product(_reachable(left), _reachable(tuple(right)), _OPERATORS.values()):
            with suppress(ZeroDivisionError):
                found.add(combine(one, other))
    return found & {Fraction(24)} if len(hand) == 4 else found
