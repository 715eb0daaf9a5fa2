"""Code: one program in a fence, graded by its tests. The public ones may serve as its verifier."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import dspy

from rrs_program.answers.extract import after_thinking, extract_code
from rrs_program.answers.programs.packed import private_tests
from rrs_program.answers.programs.testing import Test, run_tests
from rrs_program.errors import InputError
from rrs_program.sandbox.interpreter import require_sandbox
from rrs_program.tasks.formats import Fenced
from rrs_program.tasks.task import Example, Grade, Grading, Task
from rrs_program.tasks.verifier import Check, Verifier


class Code(Task):
    kind, has_gold = "code", False
    usual_signature = dspy.Signature({"problem": (str, dspy.InputField()), "answer": (dspy.Code, dspy.OutputField())})

    def fits(self, plain: Task) -> bool:
        return isinstance(plain.format, Fenced)

    def find(self, output: str, cut_off: bool = False) -> str | None:
        return extract_code(output)

    def answer_in(self, value: Any) -> str | None:
        text = self.spelt(value)
        # A bare program may hold a fence or a thinking tag inside a string.
        return extract_code(text) or (after_thinking(text).strip() if text.lstrip().startswith("<") else text)

    def grade(self, example: Example, answer: str | None, grading: Grading) -> Grade:
        report = run_tests(answer, all_tests(example), sandbox=grading.sandbox)
        return Grade(report.passed, report.status)

    def require_grader(self, grading: Grading) -> None:
        if grading.sandbox:
            require_sandbox()

    def verifier(self, example: Example, grading: Grading) -> Verifier | None:
        """It holds the public tests, and nothing else of the problem."""
        tests = tuple(example.get("public_tests") or ())

        @lru_cache(maxsize=64)
        def check(program: str) -> Check:
            report = run_tests(program, tests, sandbox=grading.sandbox, stop_at_first=False)
            return Check(report.passed, report.feedback, report.signature)

        return (lambda inputs, prediction: check(prediction.answer.code)) if tests and grading.public_tests else None


def all_tests(example: Example) -> Iterator[Test]:
    """The public tests, then the private ones, which are read from disk only when they are reached."""
    yield from example["public_tests"]
    if name := example.get("private_tests"):
        try:
            yield from private_tests(name, example["function"])
        except InputError as error:
            raise InputError(f"the private tests of problem {example['id']}: {error}") from error
