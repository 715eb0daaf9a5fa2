"""CRUXEval-O (Gu et al., 2024): say what a call returns. There is no verifier: to run it would give the answer away."""

import ast
import re
from typing import Any

import dspy

COLUMNS = ("code", "input", "output")


class Signature(dspy.Signature):
    """Work out what this call of the Python function f returns."""

    code: str = dspy.InputField()
    call: str = dspy.InputField()
    output: str = dspy.OutputField(desc="the value as a Python literal, with quotes if it is a string")


def fields(row: dict[str, str]) -> dict[str, str]:
    return {"code": row["code"], "call": f"f({row['input']})", "output": row["output"]}


def metric(example: dspy.Example, prediction: dspy.Prediction, trace: Any = None) -> bool:
    answer = re.sub(r"^```\w*|^`|`+$", "", prediction.output).strip()
    try:
        return bool(ast.literal_eval(answer) == ast.literal_eval(example.output))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return bool(answer == example.output)
