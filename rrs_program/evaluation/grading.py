r"""Grade an answer by its benchmark's rules.

>>> dspy.Evaluate(devset=load_problems("practice"), metric=metric)(program)  # doctest: +SKIP
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING, Any

from rrs_program.answers.extract import after_thinking, extract_answer, extract_code
from rrs_program.answers.maths.equivalence import equivalent
from rrs_program.answers.programs.testing import run_tests
from rrs_program.errors import InputError
from rrs_program.evaluation.data.benchmarks import find_benchmark
from rrs_program.evaluation.data.problems import all_tests
from rrs_program.transcript import as_text

if TYPE_CHECKING:
    import dspy

# Relative, for benchmarks whose gold values were rounded. Every other answer is exact.
TOLERANCES = {"minerva_math": 0.01}


@dataclass(frozen=True)
class Grade:
    """The verdict is `correct`, `wrong_answer` or `no_answer`; for code, the status of the first failing test."""

    correct: bool
    verdict: str


def grade(
    example: "dspy.Example | Mapping[str, Any]",
    answer: str | None,
    *,
    tolerance: float | None = None,
    sandbox: bool = True,
) -> Grade:
    """Grade an extracted answer, or a program. A relative `tolerance` replaces the benchmark's own rule."""
    if example.get("kind") == "code":
        verdict = run_tests(answer, all_tests(example), sandbox=sandbox)
        return Grade(verdict.passed, verdict.status)
    # DSPy's own data sets call the gold answer `answer`.
    gold = _as_text(example.get("gold", example.get("answer")))
    if not gold.strip():
        raise InputError("the problem has no gold answer: give it a 'gold' field")
    if answer is None or not answer.strip():
        return Grade(False, "no_answer")
    error = 0.0
    if tolerance is None:
        benchmark = find_benchmark(example.get("benchmark") or "")
        tolerance = TOLERANCES.get(benchmark.name, 0.0) if benchmark else 0.0
        error = _error(example.get("error"))
    correct = equivalent(answer, gold, tolerance=tolerance, error=error)
    return Grade(correct, "correct" if correct else "wrong_answer")


def metric(
    example: "dspy.Example",
    prediction: "dspy.Prediction",
    trace: Any = None,
    pred_name: str | None = None,
    pred_trace: Any = None,
    *,
    tolerance: float | None = None,
    sandbox: bool = True,
) -> bool:
    """Whether `prediction.answer` is right, for `dspy.Evaluate` and DSPy's optimisers.

    It may be a bare answer or program, a typed value, or a whole reply.
    """
    text = _as_text(prediction.answer)
    reply = after_thinking(text).strip()
    answer: str | None
    if example.get("kind") == "code":
        # A bare program may hold a fence or a thinking tag inside a string.
        answer = extract_code(text) or (reply if text.lstrip().startswith("<") else text)
    elif r"\boxed" not in text and _is_bare(reply):
        answer = reply
    else:
        answer = extract_answer(text) or (None if re.search(r"\d", reply) else reply)
    return grade(example, answer, tolerance=tolerance, sandbox=sandbox).correct


def _is_bare(text: str) -> bool:
    """Whether `text` is an answer by itself, with at most a unit or a connective: no sentence."""
    if re.fullmatch(r"\W{0,2}\d[\d,./]*(?: [a-z]+){1,3}", text):
        return True
    prose = re.findall(r"[^\W\d_]{3,}", re.sub(r"\\text\w*\{[^{}]*\}|\\[a-zA-Z]+|\b(?:and|sqrt)\b", " ", text))
    return bool(text) and not prose and "\n" not in text


def _as_text(value: Any) -> str:
    if isinstance(value, Enum):
        return _as_text(value.value)
    if isinstance(value, tuple | list | set | frozenset):
        members = ", ".join(f"({_as_text(item)})" if isinstance(item, list) else _as_text(item) for item in value)
        return f"({members})" if isinstance(value, tuple) else members or r"\emptyset"
    return as_text(value) or ""


def _error(cell: Any) -> float:
    """OlympiadBench's absolute error. Where it lists one for each part of an answer, the strictest holds."""
    try:
        return min(float(part.strip() or 0) for part in str(cell or "").split(","))
    except ValueError as error:
        raise InputError(f"the allowed error must be a number, not {cell!r}") from error
