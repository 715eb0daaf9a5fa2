"""Which of a whole program's modules earns its tokens."""

from dataclasses import dataclass
from typing import Literal

from rrs_program.evaluation.analysis.rows import Row
from rrs_program.evaluation.analysis.verdict import CONTROL, amount, interval, key_of
from rrs_program.evaluation.methods import ALONE, BASELINE


@dataclass(frozen=True)
class ModuleVerdict:
    """The program with reflection in this module alone, against the program with none."""

    module: str
    outcome: Literal["helps", "hurts", "cannot_tell"]
    """By the adjusted p-value, since several modules are tried."""
    difference: float
    tokens: float
    """What it adds to a result."""
    sentence: str


def module_verdicts(rows: list[Row]) -> list[ModuleVerdict]:
    """`rows` are of one benchmark, or pooled. A baseline that is the program with reflection off stands in for that."""
    off = CONTROL if any(row.method == CONTROL for row in rows) else BASELINE
    control = next((row.tokens for row in rows if row.method == off), None)
    verdicts = []
    for row in rows:
        if row.method != ALONE or not (comparison := row.comparisons.get(key_of(off))) or control is None:
            continue
        seen, tokens, name = comparison.difference, (row.tokens or 0.0) - control, row.variant or ""
        outcome: Literal["helps", "hurts", "cannot_tell"]
        outcome = "cannot_tell" if not comparison.significant else "helps" if seen.value > 0 else "hurts"
        said = {"helps": "earns its tokens", "hurts": "does harm", "cannot_tell": "has shown no gain"}[outcome]
        sentence = (
            f"Reflection in {name} {said}: alone it scores {amount(seen, seen.value)} ({interval(seen)}) "
            f"for {tokens:+,.0f} tokens a problem."
        )
        verdicts.append(ModuleVerdict(name, outcome, seen.value, tokens, sentence))
    return verdicts
