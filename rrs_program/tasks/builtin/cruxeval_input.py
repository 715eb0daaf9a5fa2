"""CRUXEval-I (Gu et al., 2024): find arguments that give an output. Running the function checks them."""

import ast
import re
from typing import Any

import dspy

from rrs_program import Check
from rrs_program.answers.programs.testing import Test, run_tests

COLUMNS = ("code", "output")
RUNS_CODE = True


class Signature(dspy.Signature):
    """Find arguments for which the Python function f returns this output."""

    code: str = dspy.InputField()
    output: str = dspy.InputField()
    call: str = dspy.OutputField(desc="the call in Python, as f(...)")


def fields(row: dict[str, str]) -> dict[str, str]:
    return {name: row[name] for name in COLUMNS}


def verifier(inputs: dict[str, str], prediction: dspy.Prediction, *, sandbox: bool = True) -> Check:
    call = re.sub(r"^```\w*|^`|`+$", "", prediction.call).strip()
    try:
        node = ast.parse(call, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        node = None
    if not (isinstance(node, ast.Call) and getattr(node.func, "id", None) == "f"):
        return Check(False, "That is not one call of f in Python.")
    check = f"assert (got := {ast.unparse(node)}) == ({inputs['output']}), f'it returned {{got!r}}'"
    program = f"{inputs['code']}\n{check}\ndef finished(): return True"
    report = run_tests(program, [Test("", "true", "finished")], sandbox=sandbox)
    return Check(report.passed, report.feedback.partition("Expected:\ntrue\n")[2])


def metric(example: dspy.Example, prediction: dspy.Prediction, trace: Any = None, *, sandbox: bool = True) -> Check:
    return verifier({"code": example.code, "output": example.output}, prediction, sandbox=sandbox)
