"""Made-up documents that themselves break their rule. An answer that passes must have a false value."""

import random
from collections.abc import Callable
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import dspy
from pydantic import BaseModel

from experiments.rules.cases import Case

SIZES = {"tune": 12, "test": 30}
_GOODS = ("Paper", "Toner", "Cables", "Delivery", "Labour", "Paint", "Timber", "Screws", "Hosting", "Cleaning")
_PLACES = ("Hall A", "the boathouse", "Studio 2", "the roof terrace", "the library")


class Line(BaseModel):
    item: str
    amount: float


class Invoice(dspy.Signature):
    """Extract the invoice."""

    document: str = dspy.InputField()
    lines: list[Line] = dspy.OutputField()
    total: float = dspy.OutputField()


class Booking(dspy.Signature):
    """Extract the booking."""

    document: str = dspy.InputField()
    place: str = dspy.OutputField()
    first_day: date = dspy.OutputField()
    last_day: date = dspy.OutputField()


class Claim(dspy.Signature):
    """Extract the expense claim."""

    document: str = dspy.InputField()
    reference: str = dspy.OutputField()
    nights: int = dspy.OutputField()
    rate_per_night: float = dspy.OutputField()


def lines_add_up(inputs: dict[str, str], prediction: dspy.Prediction) -> tuple[bool, str]:
    added = sum(line.amount for line in prediction.lines)
    return abs(
        added - prediction.total
    ) < 0.005, f"The lines add up to {added:g}, and the total is {prediction.total:g}."


def days_in_order(inputs: dict[str, str], prediction: dspy.Prediction) -> tuple[bool, str]:
    return prediction.first_day <= prediction.last_day, "The last day comes before the first."


def within_policy(inputs: dict[str, str], prediction: dspy.Prediction) -> tuple[bool, str]:
    return prediction.rate_per_night <= 150, "The rate may be at most 150 a night."


def invoice(chance: random.Random) -> tuple[Any, str, Any, Callable[[dict[str, Any]], bool]]:
    amounts = {item: 5 * chance.randint(2, 40) for item in chance.sample(_GOODS, chance.randint(2, 4))}
    total = sum(amounts.values()) + chance.choice((-20, -10, 10, 15, 100))
    lines = [f"{item}: {amount}.00" for item, amount in amounts.items()]
    document = "\n".join([f"Invoice {chance.randint(1000, 9999)}", *lines, f"Total due: {total}.00"])

    def is_right(outputs: dict[str, Any]) -> bool:
        return outputs["total"] == total and [line["amount"] for line in outputs["lines"]] == list(amounts.values())

    return Invoice, document, lines_add_up, is_right


def booking(chance: random.Random) -> tuple[Any, str, Any, Callable[[dict[str, Any]], bool]]:
    first = date(2026, 1, 20) + timedelta(chance.randint(0, 300))
    last = first - timedelta(chance.randint(1, 15))
    document = f"Please reserve {chance.choice(_PLACES)} from {first:%d %B %Y} until {last:%d %B %Y}."

    def is_right(outputs: dict[str, Any]) -> bool:
        return (outputs["first_day"], outputs["last_day"]) == (str(first), str(last))

    return Booking, document, days_in_order, is_right


def claim(chance: random.Random) -> tuple[Any, str, Any, Callable[[dict[str, Any]], bool]]:
    nights, rate, taxi = chance.randint(2, 6), 5 * chance.randint(31, 60), chance.randint(20, 90)
    document = (
        f"Claim T-{chance.randint(100, 999)}: a hotel for {nights} nights at {rate} a night, and {taxi} for a taxi."
    )

    def is_right(outputs: dict[str, Any]) -> bool:
        return (outputs["nights"], outputs["rate_per_night"]) == (nights, rate)

    return Claim, document, within_policy, is_right


def load(folder: Path, split: str) -> list[Case]:
    cases = []
    for number in range(SIZES[split]):
        kind = (invoice, booking, claim)[number % 3]
        signature, document, rule, is_right = kind(random.Random(f"{split} {number}"))
        cases.append(Case(f"{split}-{number}", signature, {"document": document}, [rule], is_right))
    return cases
