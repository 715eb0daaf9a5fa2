"""The two tasks, each as the arguments of `compile_wording`."""

from pathlib import Path
from typing import Any

import dspy

from experiments.rules import clapnq, sql
from experiments.rules.cases import read_rows
from experiments.typed.tasks import LONGEST_PASSAGE, Grounded, grounded_answer


def grounded_answers(folder: Path) -> dict[str, Any]:
    """Advice after the instructions would have every passage read again, so that is not tuned."""
    rows = [row for row in read_rows(folder / "clapnq.jsonl") if clapnq.length(row) <= LONGEST_PASSAGE]
    cases = {case.id: case for case in map(grounded_answer, rows)}

    def is_grounded(example: dspy.Example, prediction: dspy.Prediction) -> bool:
        return cases[example.id].is_right(dict(prediction.items()))

    problems = [dspy.Example(id=case.id, benchmark="clapnq", **case.inputs) for case in cases.values()]
    return {"problems": problems, "signature": Grounded, "metric": is_grounded, "rules": clapnq.RULES}


def text_to_sql(folder: Path) -> dict[str, Any]:
    return {
        "problems": sql.examples(folder, "tune") + sql.examples(folder, "test"),
        "signature": sql.Query,
        "metric": sql.is_right,
        "rules": [sql.query_runs],
        "tune_instructions": True,
    }


TASKS = {"clapnq": grounded_answers, "sql": text_to_sql}
