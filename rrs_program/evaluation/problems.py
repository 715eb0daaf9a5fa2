"""Problems from any source, as `dspy.Example`s."""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import astuple
from datetime import date
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rrs_program.answers.code import Test
from rrs_program.errors import InputError
from rrs_program.evaluation import livecodebench
from rrs_program.evaluation.benchmarks import Benchmark, last_box
from rrs_program.evaluation.sources import find_source
from rrs_program.evaluation.tables import Row, column_key, is_blank

if TYPE_CHECKING:
    import dspy

# The usual names of each column. Of those that a table has, the earliest is used.
COLUMNS = {
    "problem": ("problem", "question", "question_content", "problem_statement", "prompt", "query", "input"),
    "gold": (
        *("gold", "gold_answer", "final_answer", "correct_answer", "expected_answer", "ground_truth"),
        *("answer", "target", "expected", "solution"),
    ),
    "id": ("id", "problem_id", "question_id", "unique_id", "task_id", "idx"),
}
# What a spreadsheet leaves of 1/2 once it has taken it for a date, or of -x+1 once it has taken it for a formula.
_MANGLED = re.compile(r"\d\d?-(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)|#(NAME\?|VALUE!|REF!|DIV/0!|N/A)")


def load_problems(
    source: str | Path,
    *,
    limit: int | None = None,
    problem_column: str | None = None,
    gold_column: str | None = None,
    id_column: str | None = None,
    split: str | None = None,
    config: str | None = None,
    release: str | int | None = None,
    since: str | date | None = None,
    until: str | date | None = None,
    encoding: str | None = None,
) -> "list[dspy.Example]":
    """Read a benchmark's name, `NAME=PATH`, a file or a Hub dataset. `problem` is each example's one input.

    >>> load_problems("practice", limit=1)[0].gold
    '5'

    Examples also have `id`, `benchmark`, `kind` ("math" or "code") and `gold`, and for code `public_tests`.
    `release`, `since` and `until` select from LiveCodeBench; both days are included.
    """
    problems = read_problems(
        source,
        limit=limit,
        problem_column=problem_column,
        gold_column=gold_column,
        id_column=id_column,
        split=split,
        config=config,
        release=release,
        since=since,
        until=until,
        encoding=encoding,
    )
    import dspy  # Seconds to import, which `rrs data` and a refused file need not wait for.

    return [dspy.Example(**fields).with_inputs("problem") for fields in problems]


def read_problems(source: str | Path, *, limit: int | None = None, **options: Any) -> list[dict[str, Any]]:
    """`load_problems`, as plain dictionaries."""
    if limit is not None and limit < 1:
        raise InputError(f"the limit must be at least 1, not {limit}")
    return list(islice(_problems(source, **options), limit))


def all_tests(example: "dspy.Example") -> Iterator[Test]:
    """The public tests, then the private ones, which are read from disk only when they are reached."""
    yield from example.public_tests
    if name := example.get("private_tests"):
        try:
            yield from livecodebench.private_tests(name, example.function)
        except InputError as error:
            raise InputError(f"the private tests of problem {example.id}: {error}") from error


def fingerprint(example: "dspy.Example") -> str:
    """A hash of all that determines a problem and its grade, private tests included, wherever it was read from."""
    fields = [example.get(name) for name in ("benchmark", "id", "kind", "problem", "gold", "error", "unit")]
    tests = [list(map(astuple, example.get("public_tests") or ())), example.get("private_tests")]
    return hashlib.sha256(json.dumps([fields, tests]).encode()).hexdigest()


def _problems(
    location: str | Path,
    *,
    problem_column: str | None = None,
    gold_column: str | None = None,
    id_column: str | None = None,
    split: str | None = None,
    config: str | None = None,
    release: str | int | None = None,
    since: str | date | None = None,
    until: str | date | None = None,
    encoding: str | None = None,
) -> Iterator[dict[str, Any]]:
    source = find_source(location)
    chosen = {"problem": problem_column, "gold": gold_column, "id": id_column}
    names = {role: (column_key(name),) if name else COLUMNS[role] for role, name in chosen.items()}
    first_day = livecodebench.day(since, "--since") if since else date.min
    last_day = livecodebench.day(until, "--until") if until else date.max
    version = None if release is None else livecodebench.release_number(release)
    if version and not source.path and source.benchmark.name == "livecodebench":
        config, version = f"release_v{version}", None
    wanted = {livecodebench.TESTS, *(name for group in names.values() for name in group)}
    rows = source.rows(wanted, split=split, config=config, encoding=encoding)

    if (first := next(rows, None)) is None:
        raise InputError(f"{source}: has no problems")
    rows = chain([first], rows)
    coding = livecodebench.TESTS in first[1] or source.benchmark.name == "livecodebench"
    columns = _columns(first[1], names, f"{source}: row {first[0]}", coding=coding, needs_id=bool(id_column))
    # One command can name several sources, so a release or a window passes over those that it cannot apply to.
    if coding and version:
        rows = livecodebench.in_release(rows, version, str(source))

    seen: dict[str, int] = {}
    for index, (number, row) in enumerate(rows):
        where = f"{source}: row {number}"
        if coding and (since or until) and not first_day <= livecodebench.contest_day(row, where) <= last_day:
            continue
        try:
            identifier = _cell(row, columns["id"]) if "id" in columns else str(index)
            if identifier in seen:
                raise InputError(f"the id {identifier!r} repeats row {seen[identifier]}; mend it, or give --id-column")
            seen[identifier] = number
            fields = _fields(row, columns, source.benchmark)
        except InputError as error:
            raise InputError(f"{where}: {error}") from error
        yield {"id": identifier, "benchmark": source.benchmark.name, **fields}
    if not seen:
        raise InputError(f"{source}: has no problems between those dates")


def _columns(
    row: Row, names: dict[str, tuple[str, ...]], where: str, *, coding: bool, needs_id: bool
) -> dict[str, str]:
    columns = {role: found for role in names if (found := next((name for name in names[role] if name in row), None))}
    has = ", ".join(repr(name[:40]) for name in islice(row, 20))
    for role, needed in {"problem": True, "gold": not coding, "id": needs_id}.items():
        if needed and role not in columns:
            raise InputError(
                f"{where} has no {role} column (looked for {', '.join(names[role])}); "
                f"name one with --{role}-column from: {has}"
            )
    if coding:
        if livecodebench.TESTS not in row:
            raise InputError(f"{where} has no {livecodebench.TESTS!r} column, only: {has}")
        columns.pop("gold", None)
    return columns


def _fields(row: Row, columns: dict[str, str], benchmark: Benchmark) -> dict[str, Any]:
    problem = _cell(row, columns["problem"])
    if "gold" not in columns:
        return {"kind": "code", "gold": None, **livecodebench.code_fields(problem, row)}
    column = columns["gold"]
    gold = _cell({column: benchmark.gold(row[column])} if column in row else row, column, "the gold answer in ")
    if column == "solution":
        gold = _cell({column: boxed}, column, "the box in ") if (boxed := last_box(gold)) is not None else gold
    if _MANGLED.fullmatch(gold):
        raise InputError(
            f"a spreadsheet has turned the gold answer into {gold!r}; format the column as text and retype it"
        )
    extras = {name: None if is_blank(row.get(name)) else _cell(row, name) for name in benchmark.extras}
    return {"kind": "math", "problem": problem, "gold": gold, **extras}


def _cell(row: Row, column: str, what: str = "") -> str:
    if column not in row:
        raise InputError(f"{column!r} is missing")
    cell = row[column]
    if is_blank(cell) or cell == []:
        raise InputError(f"{what}{column!r} is empty")
    if isinstance(cell, list | dict | bytes):
        raise InputError(f"{what}{column!r} is a {type(cell).__name__}, not one piece of text")
    return json.dumps(cell) if isinstance(cell, bool) else str(cell).strip()
