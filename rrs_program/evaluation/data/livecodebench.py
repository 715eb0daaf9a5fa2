"""LiveCodeBench's rows: statements, releases and dates."""

import re
from collections.abc import Iterable, Iterator
from datetime import date
from typing import Any

from rrs_program.answers.programs.packed import parse_json, parse_tests, store
from rrs_program.errors import InputError
from rrs_program.evaluation.data.tables import Row, is_blank

TESTS = "public_test_cases"  # The column that makes a row a coding problem.
# Each release is the one before with later problems appended: its size, and the day of its last contest.
RELEASES = {
    1: (400, date(2024, 3, 2)),
    2: (511, date(2024, 5, 25)),
    3: (612, date(2024, 8, 10)),
    4: (713, date(2024, 10, 5)),
    5: (880, date(2025, 1, 4)),
    6: (1055, date(2025, 4, 6)),
}


def code_fields(statement: str, row: Row) -> dict[str, Any]:
    """A coding problem's fields. `private_tests` is only the name under which they were stored."""
    function = _function(row)
    public = [] if is_blank(row.get(TESTS)) else parse_tests(row[TESTS], function)
    hidden = row.get("private_test_cases")
    private = None if is_blank(hidden) or hidden in ("[]", []) else store(hidden)
    starter = "" if is_blank(row.get("starter_code")) else str(row["starter_code"]).rstrip()
    if function:
        task = f"Write the solution in Python. The tests call `{function}` and check what it returns."
    else:
        task = "Write a Python program that reads the input from standard input and prints the answer."
    if starter:
        task += f" Complete this starter code:\n\n```python\n{starter}\n```"
    return {"problem": f"{statement}\n\n{task}", "public_tests": public, "private_tests": private, "function": function}


def release_number(release: str | int) -> int:
    match = re.fullmatch(r"(?:release[_ -]?)?v?(\d)", str(release).strip().lower())
    if not match or int(match[1]) not in RELEASES:
        raise InputError(f"there is no release {release!r}; LiveCodeBench has v1 to v{max(RELEASES)}")
    return int(match[1])


def in_release(rows: Iterable[tuple[int, Row]], release: int, where: str) -> Iterator[tuple[int, Row]]:
    """A release's rows from a local copy. Rows do not name their release, so the order is all there is to go by."""
    size, last_day = RELEASES[release]
    advice = f"--release needs a copy in the published order that starts with all {size} problems of v{release}"
    count = 0
    for count, (number, row) in enumerate(rows, 1):
        if contest_day(row, f"{where}: row {number}") > last_day:
            raise InputError(f"{where}: row {number} is dated after {last_day}; {advice}")
        yield number, row
        if count == size:
            return
    raise InputError(f"{where}: has only {count} problems; {advice}")


def contest_day(row: Row, where: str) -> date:
    if is_blank(row.get("contest_date")):
        raise InputError(f"{where} has no 'contest_date' to select it by")
    return day(row["contest_date"], f"{where}: contest_date")


def day(value: Any, what: str) -> date:
    try:
        return date.fromisoformat(re.split("[T ]", str(value).strip())[0])
    except ValueError as error:
        raise InputError(f"{what} is {str(value)[:40]!r}; write it as YYYY-MM-DD") from error


def _function(row: Row) -> str | None:
    metadata = row.get("metadata")
    if is_blank(metadata):
        return None
    if isinstance(metadata, str):
        metadata = parse_json(metadata, "'metadata'")
    if not isinstance(metadata, dict):
        raise InputError("'metadata' is not a JSON object")
    return str(metadata.get("func_name") or "") or None
