"""HumanEval (Chen et al., 2021): write a function from its docstring, whose own examples are the verifier."""

import ast
import re
from contextlib import suppress
from typing import Any

import dspy

from rrs_program import Check
from rrs_program.answers.programs.testing import Test, TestReport, run_tests

COLUMNS = ("prompt", "test", "entry_point")
RUNS_CODE = True


class Signature(dspy.Signature):
    """Complete this Python function."""

    prompt: str = dspy.InputField()
    function: dspy.Code = dspy.OutputField()


def fields(row: dict[str, str]) -> dict[str, str]:
    return {name: row[name] for name in COLUMNS}


def verifier(inputs: dict[str, str], prediction: dspy.Prediction, *, sandbox: bool = True) -> Check:
    checks = []
    for call, shown in re.findall(r">>> (\w+\(.*\))\s*\n\s*(.+)", inputs["prompt"]):
        with suppress(ValueError, SyntaxError):  # Some show no value.
            ast.parse(call)
            wanted = ast.literal_eval(shown.strip())
            checks.append(f"assert (got := {call}) == {wanted!r}, f'it returned {{got!r}}'")
    report = _run(inputs["prompt"], prediction, "\n".join(checks), sandbox)
    return Check(report.passed, report.feedback.partition("Expected:\ntrue\n")[2])


def metric(example: dspy.Example, prediction: dspy.Prediction, trace: Any = None, *, sandbox: bool = True) -> bool:
    """No feedback, which would show the hidden tests to an optimiser's model."""
    return _run(example.prompt, prediction, f"{example.test}\ncheck({example.entry_point})", sandbox).passed


def _run(prompt: str, prediction: dspy.Prediction, checks: str, sandbox: bool) -> TestReport:
    code = re.sub(r"(?m)^from __future__ .*", "", prediction.function.code)  # It may only come first.
    program = f"{prompt}\n{code}\n{checks}\ndef finished(): return True"
    return run_tests(program, [Test("", "true", "finished")], sandbox=sandbox)
