"""A task's own fields as text, which is shown letter for letter."""

import json
from collections.abc import Collection, Mapping
from typing import Any

from rrs_program.evaluation.runs import Problem
from rrs_program.transcript import inputs_text

Fields = list[tuple[str, str]]
_ONE_LINE = 80


def text_of(value: Any) -> str:
    if isinstance(value, str):
        return value
    line = _json(value)
    return line if len(line) <= _ONE_LINE else _json(value, indent=2)


def named(values: Mapping[str, Any] | None) -> Fields:
    return [(name, text_of(value)) for name, value in (values or {}).items()]


def of_problem(problem: Problem, outputs: Collection[str]) -> dict[str, Any]:
    """Of the fields that only the metric saw, those named like `outputs` are the gold ones.

    The rest may hold anything, such as e-mail addresses, so only their names are given.
    """
    others = named(problem.other_fields)
    return {
        "instructions": _instructions(problem),
        "inputs": named(problem.input_fields),
        "gold": [field for field in others if field[0] in outputs],
        "others": [name for name, _ in others if name not in outputs],
    }


def gold_text(problem: Problem, outputs: Collection[str]) -> str | None:
    """`problem.gold` has every label, if the signature was inferred."""
    if problem.other_fields is None:
        return problem.gold
    return inputs_text({name: value for name, value in problem.other_fields.items() if name in outputs}) or None


def _instructions(problem: Problem) -> str:
    """A problem's text is the signature's instructions and then its inputs."""
    ending = inputs_text(problem.input_fields or {})
    return problem.problem.removesuffix(ending).strip() if problem.problem.endswith(ending) else ""


def _json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)
