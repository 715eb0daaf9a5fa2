"""Judge a Python program by its tests, under LiveCodeBench's rules."""

import hashlib
import json
import signal
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from itertools import zip_longest
from typing import Literal

from rrs_program.errors import InputError

Status = Literal["passed", "wrong_answer", "time_limit", "memory_limit", "output_limit", "crash", "no_code", "no_tests"]

SPARE_OUTPUT = 8 << 20  # Bytes that a program may write beyond twice the expected output.
_SHOWN = 600  # Characters of each text in the feedback.


@dataclass(frozen=True)
class Test:
    """Text for standard input and the text expected back; with `function`, a JSON argument a line and its result."""

    __test__ = False  # Not for pytest to collect.

    input: str
    output: str
    function: str | None = None


@dataclass(frozen=True)
class TestResult:
    """One test's status, with a digest of what the program answered."""

    __test__ = False

    status: Status
    digest: str = ""


@dataclass(frozen=True)
class TestReport:
    """The status and description of the first failing test, and the result of each test that ran."""

    __test__ = False

    status: Status
    feedback: str = ""
    results: tuple[TestResult, ...] = ()

    @property
    def passed(self) -> bool:
        return self.status == "passed"

    @property
    def signature(self) -> tuple[TestResult, ...]:
        """Hashable, and equal for two programs that behaved alike on the tests that ran."""
        return self.results


def run_tests(
    program: str | None,
    tests: Iterable[Test],
    *,
    sandbox: bool = True,
    timeout: float = 6.0,
    stop_at_first: bool = True,
) -> TestReport:
    """Run each test in a fresh process. Safe from any thread; raises `RRSError` when the sandbox fails.

    >>> run_tests("print(int(input()) * 2)", [Test("21", "42")]).status
    'passed'
    """
    if not 0 < timeout < 1e6:
        raise InputError(f"the time limit must be a positive number of seconds, not {timeout}")
    if not program or not program.strip():
        return TestReport("no_code", "No program was found: it must be in a fenced code block.")
    results: list[TestResult] = []
    status: Status = "passed"
    feedback = ""
    for number, test in enumerate(tests, 1):
        result, account = _run(program, test, sandbox, timeout)
        results.append(result)
        if result.status != "passed" and status == "passed":
            status = result.status
            given = f"Arguments of {test.function}, one a line" if test.function else "Input"
            feedback = (
                f"Test {number} failed.\n{given}:\n{_clip(test.input)}\nExpected:\n{_clip(test.output)}\n{account}"
            )
            if stop_at_first:
                break
    if not results:
        return TestReport("no_tests", "There are no tests to run the program on.")
    return TestReport(status, feedback, tuple(results))


def _run(program: str, test: Test, sandbox: bool, timeout: float) -> tuple[TestResult, str]:
    # Imported here because they need POSIX, while `Test` is wanted wherever problems are read.
    from rrs_program.sandbox.harness import OUT_OF_MEMORY
    from rrs_program.sandbox.process import MEMORY, execute

    output = SPARE_OUTPUT + 2 * len(test.output.encode(errors="replace"))
    execution = execute(program, test.input, test.function, sandbox=sandbox, timeout=timeout, output=output)
    if execution.stopped == "time_limit":
        return TestResult("time_limit"), f"The program was still running after {timeout:g} s."
    if execution.stopped == "output_limit":
        return TestResult("output_limit"), f"The program wrote more than {output >> 20} MiB."
    if execution.exit_status == OUT_OF_MEMORY:
        return TestResult("memory_limit"), f"The program needed more than {MEMORY >> 30} GiB of memory."
    if execution.exit_status or (test.function and not execution.returned):
        return TestResult("crash"), f"The program crashed:\n{_clip(execution.stderr) or _ending(execution.exit_status)}"
    got = execution.returned if test.function else execution.stdout
    same = _same_value(got, test.output) if test.function else same_lines(got, test.output)
    if same:
        return TestResult("passed"), ""
    digest = hashlib.sha256("\n".join(_lines(got)).encode()).hexdigest()[:16]
    account = f"Got:\n{_clip(got) or '(no output)'}"
    if not test.function and max(len(got), len(test.output)) > _SHOWN:
        account += _first_difference(got, test.output)
    return TestResult("wrong_answer", digest), account


def same_lines(got: str, expected: str) -> bool:
    """Whether each stripped line is the same text, or the same row of exactly equal decimals."""
    ours, theirs = _lines(got), _lines(expected)
    return len(ours) == len(theirs) and all(map(_same_line, ours, theirs))


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.strip().split("\n")]


def _same_line(got: str, expected: str) -> bool:
    try:
        return got == expected or list(map(Decimal, got.split())) == list(map(Decimal, expected.split()))
    except InvalidOperation:
        return False


def _same_value(got: str, expected: str) -> bool:
    # Decimal, because int refuses more than 4,300 digits.
    wanted = json.loads(expected, parse_int=Decimal)
    try:
        return bool(json.loads(got, parse_int=Decimal) == wanted)
    except (ValueError, RecursionError):
        return False


def _first_difference(got: str, expected: str) -> str:
    for number, (ours, theirs) in enumerate(zip_longest(_lines(got), _lines(expected), fillvalue="(no line)"), 1):
        if not _same_line(ours, theirs):
            return f"\nLine {number} is the first to differ: expected {_clip(theirs, 100)}, got {_clip(ours, 100)}"
    return ""


def _ending(status: int) -> str:
    if status - 128 in signal.valid_signals():
        return f"signal {status - 128} ({signal.strsignal(status - 128)})"
    return f"exit status {status}" if status else "it exited before the call returned"


def _clip(text: str, size: int = _SHOWN) -> str:
    text = text.strip()
    if len(text) <= size:
        return text
    return f"{text[: size // 2]} [... {len(text) - size:,} characters ...] {text[-size // 2 :]}"
