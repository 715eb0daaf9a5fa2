"""Grade a file of outputs that were recorded anywhere."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rrs_program.answers.extract import extract_code
from rrs_program.errors import InputError
from rrs_program.evaluation.data.benchmarks import as_given, find_benchmark
from rrs_program.evaluation.data.tables import Row, is_blank, read_rows
from rrs_program.evaluation.grading import grade
from rrs_program.tasks import Grading, Task, task_for_kind
from rrs_program.tasks.builtin import KINDS, builtin_task

COLUMNS = ("output", "gold", "benchmark", "problem_id")


@dataclass(frozen=True)
class Recorded:
    """One row: its problem, and the answer or program found in its output."""

    row: int
    problem_id: str | None
    problem: Any
    answer: str | None


def read_recorded(
    path: Path, problems: Sequence[Any] | None = None, *, encoding: str | None = None, last_block: bool = False
) -> list[Recorded]:
    """Every row of the file, so that a bad one is named before any grading starts."""
    by_id = None if problems is None else {problem["id"]: problem for problem in problems}
    records = []
    for number, row in read_rows(path, COLUMNS, encoding=encoding):
        try:
            problem = _problem(row, by_id)
            records.append(Recorded(number, _text(row, "problem_id"), problem, _answer(row, problem, last_block)))
        except InputError as error:
            raise InputError(f"{path}: row {number}: {error}") from error
    if not records:
        raise InputError(f"{path}: has no rows")
    return records


def grade_recorded(
    records: Sequence[Recorded], *, tolerance: float | None = None, sandbox: bool = True
) -> Iterator[dict[str, Any]]:
    """Grade in parallel, and yield a result for each row in order."""
    for task in {_task(record.problem, sandbox) for record in records}:
        task.require_grader(Grading(tolerance, sandbox))

    def result(record: Recorded) -> dict[str, Any]:
        try:
            graded = grade(record.problem, record.answer, tolerance=tolerance, sandbox=sandbox)
        except InputError as error:
            raise InputError(f"row {record.row}: {error}") from error
        return {
            "row": record.row,
            "benchmark": record.problem.get("benchmark"),
            "problem_id": record.problem_id,
            "gold": record.problem.get("gold"),
            "answer": record.answer,
            "correct": graded.correct,
            "verdict": graded.verdict,
        }

    # Programs have a time limit, so no more run at once than there are cores to run them.
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with ThreadPoolExecutor(cores) as threads:
        yield from threads.map(result, records)


def _problem(row: Row, by_id: dict[str, Any] | None) -> Any:
    gold, identifier, name = _text(row, "gold"), _text(row, "problem_id"), _text(row, "benchmark")
    known = find_benchmark(name or "")
    listed = by_id.get(identifier) if by_id and identifier else None
    # Ids repeat between benchmarks, and a file may mix several.
    if listed and known and find_benchmark(listed["benchmark"]) not in (None, known):
        if gold is None:
            raise InputError(f"is from {known.name}, but --problems gives {listed['benchmark']}")
        listed = None
    if listed and (gold is None or listed["kind"] in KINDS or not task_for_kind(listed["kind"]).has_gold):
        return listed
    if gold is None:
        if by_id is None:
            raise InputError("has no 'gold'; add it, or give --problems SOURCE to look up its 'problem_id'")
        raise InputError(f"--problems has no problem {identifier!r}" if identifier else "has no 'problem_id' or 'gold'")
    # Elsewhere a column named `error` is likely to hold a message.
    error = _text(row, "error") if known and "error" in known.extras else None
    if listed:
        name, error = name or listed["benchmark"], error or (listed.get("error") if listed["gold"] == gold else None)
    return {"kind": "math", "gold": gold, "benchmark": name, "error": error}


def _answer(row: Row, problem: Any, last_block: bool) -> str | None:
    if "output" not in row:
        raise InputError(f"has no 'output' column, only {', '.join(repr(name[:40]) for name in list(row)[:20])}")
    if last_block and problem.get("kind") == "code":
        return extract_code(_text(row, "output") or "", last_block=True)
    return _task(problem).find(_text(row, "output") or "", row.get("finish_reason") == "length")


def _task(problem: Any, sandbox: bool = True) -> Task:
    return builtin_task(kind, sandbox) if (kind := problem.get("kind")) in KINDS else task_for_kind(kind)


def _text(row: Row, column: str) -> str | None:
    cell = as_given(row.get(column))
    if isinstance(cell, list | dict | bytes):
        raise InputError(f"{column!r} is a {type(cell).__name__}, not one piece of text")
    return None if is_blank(cell) else str(cell).strip()
