"""LiveCodeBench's rows: statements, releases, dates, and private tests that wait on disk."""

import base64
import hashlib
import json
import os
import pickletools
import re
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any

from rrs_program.answers.programs.testing import Test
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
MAX_UNPACKED = 1 << 30  # Bytes of one problem's private tests.
_FRAMING = {"PROTO", "FRAME", "MEMOIZE", "PUT", "BINPUT", "LONG_BINPUT", "STOP"}
_STRINGS = {"UNICODE", "SHORT_BINUNICODE", "BINUNICODE", "BINUNICODE8"}


def code_fields(statement: str, row: Row) -> dict[str, Any]:
    """A coding problem's fields. `private_tests` is only the name under which they were stored."""
    function = _function(row)
    public = parse_tests(row.get(TESTS), function)
    private = _store(row.get("private_test_cases"))
    starter = "" if is_blank(row.get("starter_code")) else str(row["starter_code"]).rstrip()
    if function:
        task = f"Write the solution in Python. The tests call `{function}` and check what it returns."
    else:
        task = "Write a Python program that reads the input from standard input and prints the answer."
    if starter:
        task += f" Complete this starter code:\n\n```python\n{starter}\n```"
    return {"problem": f"{statement}\n\n{task}", "public_tests": public, "private_tests": private, "function": function}


def private_tests(name: str, function: str | None) -> list[Test]:
    try:
        text = (_cache() / name).read_text(encoding="utf-8")
    except FileNotFoundError as error:
        raise InputError(f"they are no longer in {_cache()}; load the problems again") from error
    return parse_tests(text, function)


def parse_tests(cell: Any, function: str | None) -> list[Test]:
    """Tests from a list, the JSON of one, or that JSON packed."""
    if is_blank(cell):
        return []
    if isinstance(cell, str):
        cell = _json(cell if cell.lstrip().startswith(("[", "{")) else unpack(cell), "the list of tests")
    if not isinstance(cell, list):
        raise InputError("the tests are not a list")
    tests = []
    for number, item in enumerate(cell, 1):
        if not isinstance(item, dict) or not all(isinstance(item.get(key), str) for key in ("input", "output")):
            raise InputError(f"test {number} needs 'input' and 'output' as text")
        if item.get("testtype") == "functional" and not function:
            raise InputError(f"test {number} is a call, but 'metadata' has no 'func_name'")
        if function:
            for text in (*filter(str.strip, item["input"].split("\n")), item["output"]):
                _json(text, f"an argument or the result of test {number}")
        tests.append(Test(item["input"], item["output"], function))
    return tests


def unpack(packed: str) -> str:
    """The string in base64 of zlib of a pickle. The pickle is only parsed, never loaded, so it can run nothing."""
    try:
        inflater = zlib.decompressobj()
        pickled = inflater.decompress(base64.b64decode(packed), MAX_UNPACKED)
        if not inflater.eof:
            raise ValueError(f"cut short, or over {MAX_UNPACKED >> 20:,} MiB unpacked")
        text = None
        for opcode, argument, _ in pickletools.genops(pickled):
            if opcode.name in _STRINGS and text is None:
                text = argument
            elif opcode.name not in _FRAMING:
                raise ValueError(f"the pickle holds more than a string: {opcode.name}")
        if not isinstance(text, str):
            raise ValueError("the pickle holds no string")
    except (ValueError, zlib.error) as error:
        raise InputError(f"the packed tests are refused ({error})") from error
    return text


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
        metadata = _json(metadata, "'metadata'")
    if not isinstance(metadata, dict):
        raise InputError("'metadata' is not a JSON object")
    return str(metadata.get("func_name") or "") or None


def _json(text: str, what: str) -> Any:
    try:
        return json.loads(text, parse_int=Decimal)  # int refuses more than 4,300 digits.
    except (ValueError, RecursionError) as error:
        raise InputError(f"{what} is not valid JSON ({error})") from error


def _cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "rrs", "private-tests")


def _store(cell: Any) -> str | None:
    """Keep the tests, still packed, under their hash: the same for any source, and proof against its later change."""
    if is_blank(cell) or cell in ("[]", []):
        return None
    data = (cell if isinstance(cell, str) else json.dumps(cell, default=str)).encode(errors="backslashreplace")
    path = _cache() / hashlib.sha256(data).hexdigest()
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(data)
        Path(file.name).replace(path)
    return path.name
