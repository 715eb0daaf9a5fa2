import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rrs_program.answers.programs.testing import Test, run_tests, same_lines
from rrs_program.errors import InputError

DOUBLE = [Test("21\n", "42\n")]


@pytest.mark.parametrize(
    "program",
    [
        "print(int(input()) * 2)",
        "import sys\nprint(int(sys.stdin.buffer.read()) * 2)",
        "print(int(open(0).read()) * 2)",
        "print(int(open('/dev/stdin').read()) * 2)",
        "import os\nos.write(1, b'%d' % (int(os.read(0, 9)) * 2))",
        "if __name__ == '__main__':\n    print(42)\n    exit()\nprint('after')",
        "from __future__ import annotations\nimport sys\nprint('debug', file=sys.stderr)\nprint(42)",
        "x: List[int] = [gcd(84, 126)]\nprint(deque(x)[bisect.bisect_left(x, 0)] * pow(3, 4, 5))",
        "@lru_cache(None)\ndef depth(n): return n and 1 + depth(n - 1)\nprint(depth(21_000) // 500)",
        "import threading\nthreading.stack_size(1 << 28)\nthreading.Thread(target=lambda: print(42)).start()",
        "import numpy, sortedcontainers\nprint(numpy.sum(sortedcontainers.SortedList([40, 2])[:]))",
        "from dataclasses import dataclass\n@dataclass\nclass A:\n    x: 'int'\nprint(A(42).x)",
        "print(len(str(10 ** 4999)) - 4958)",
    ],
)
def test_the_usual_ways_to_write_a_contest_program_pass(program):
    verdict = run_tests(program, DOUBLE)
    assert verdict.passed, verdict.feedback


@pytest.mark.parametrize("sandbox", [True, False])
@pytest.mark.parametrize(
    ("program", "status", "told"),
    [
        ("print(41)", "wrong_answer", "Input:\n21\nExpected:\n42\nGot:\n41"),
        ("pass", "wrong_answer", "(no output)"),
        ("print(42)\n1 / 0", "crash", "line 2, in <module>\n    1 / 0"),
        ("def broken(:", "crash", "SyntaxError"),
        ("print(42)\nraise SystemExit(3)", "crash", "exit status 3"),
        ("import os\nos.kill(os.getpid(), 11)", "crash", "signal 11"),
        ("import threading\nthreading.Thread(target=lambda: [][0]).start()", "crash", "IndexError"),
        ("def f(): f()\nf()", "crash", "RecursionError"),
        (None, "no_code", "No program"),
        (" \n", "no_code", "No program"),
    ],
)
def test_verdicts_tell_failures_apart(program, status, told, sandbox):
    verdict = run_tests(program, DOUBLE, sandbox=sandbox)
    assert (verdict.status, verdict.passed) == (status, False)
    assert told in verdict.feedback


@pytest.mark.parametrize(
    ("program", "status"),
    [
        ("class Solution:\n    def pair(self, a: List[int], b: str): return [sum(a), b]", "passed"),
        ("def pair(a, b):\n    print('debug')\n    return sum(a), b", "passed"),
        ("def pair(a, b): return [3.0, b]\nif __name__ == '__main__': 1 / 0", "passed"),
        ("import numpy\ndef pair(a, b): return [numpy.sum(a), b]", "passed"),
        ("def pair(a, b): return ['3', b]", "wrong_answer"),
        ("def pair(a, b): return {3, b}", "wrong_answer"),
        ("def pair(a, b): print('[3, \"é\"]')", "wrong_answer"),
        ("def other(a, b): return [3, b]", "crash"),
        ("def pair(a, b): exit()", "crash"),
    ],
)
def test_calls(program, status):
    assert run_tests(program, [Test('[1, 2]\n"é"', json.dumps([3, "é"]), "pair")]).status == status


@pytest.mark.parametrize(
    ("got", "expected", "same"),
    [
        ("a \r\nb\n\n", "a\nb", True),
        ("1.50  2", "1.5 2.0", True),
        ("0.3333333", "0.33333333", False),
        ("50000000000000001", "50000000000000000", False),
        ("1\n2", "1 2", False),
        ("1\n\n2", "1\n2", False),
        ("yes", "YES", False),
        ("sNaN", "1", False),
        ("1e99999999999999999999", "1", False),
    ],
)
def test_lines_match_as_text_or_exact_decimals(got, expected, same):
    assert same_lines(got, expected) is same


@settings(derandomize=True, deadline=None)
@given(st.text(), st.text())
def test_matching_is_reflexive_and_symmetric(a, b):
    assert same_lines(a, a + " \n")
    assert same_lines(a, b) == same_lines(b, a)


def test_stops_at_the_first_failure_without_reading_further_tests():
    tests = iter([Test("1", "1"), Test("2", "3"), Test("4", "4")])
    assert run_tests("print(input())", tests).feedback.startswith("Test 2 failed")
    assert next(tests) == Test("4", "4")


def test_programs_that_behave_alike_share_a_signature():
    tests = [Test("1", "2"), Test("0", "0")]
    first, alike, unlike = (
        run_tests(f"print({expression})", tests, stop_at_first=False)
        for expression in ("input()", "int(input()), ''", "int(input()) * 3")
    )
    assert [result.status for result in first.results] == ["wrong_answer", "passed"]
    assert len({first.signature, alike.signature}) == 1
    assert first.signature != unlike.signature


def test_megabytes_pass_both_ways_and_feedback_stays_short():
    text = "".join(f"{n}\n" for n in range(200_000))
    assert run_tests("for line in sys.stdin: print(line, end='')", [Test(text, text)]).passed
    assert run_tests("print(42)", [Test(text, "42")]).passed
    feedback = run_tests("print(sys.stdin.read().replace('123456', 'x'))", [Test(text, text)]).feedback
    assert len(feedback) < 2500
    assert "Line 123457 is the first to differ: expected 123456, got x" in feedback


def test_threads_get_their_own_verdicts():
    with ThreadPoolExecutor(8) as pool:
        passed = list(pool.map(lambda n: run_tests(f"print({n})", DOUBLE).passed, range(36, 48)))
    assert passed == [n == 42 for n in range(36, 48)]


def test_having_no_tests_is_not_a_pass():
    verdict = run_tests("print(42)", [])
    assert (verdict.status, verdict.passed) == ("no_tests", False)


@pytest.mark.parametrize("timeout", [0, -1, float("nan"), float("inf")])
def test_a_senseless_time_limit_is_refused(timeout):
    with pytest.raises(InputError, match="time limit"):
        run_tests("print(42)", DOUBLE, timeout=timeout)
