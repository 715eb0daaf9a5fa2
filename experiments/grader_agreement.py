"""Measure the mathematics grader, and math-verify alone, against labelled outputs.

    python experiments/grader_agreement.py DATA [--list]

DATA holds `traces/*.jsonl`, with `benchmark`, `gold`, `output` and a true or false `label` in each row, and may hold
`grading_cases.jsonl`, where the label is named `expected`. Rows with no gold answer are code, and are passed over.
"""

import argparse
import json
import logging
from collections import Counter
from pathlib import Path

from math_verify import parse, verify
from rich.console import Console
from rich.table import Table

from rrs_program.answers.extract import extract_answer
from rrs_program.evaluation.grading import grade


def math_verify_alone(output: str, gold: str) -> bool:
    """With its default settings. It finds LaTeX only between delimiters, so a bare gold answer is given some."""
    return verify(parse(gold if gold.startswith("$") else f"${gold}$"), parse(output))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--list", action="store_true", help="print each row on which the three do not all agree")
    arguments = parser.parse_args()
    logging.getLogger("math_verify").setLevel(logging.ERROR)

    table = Table("File", "Rows", "Grader", "Agrees", "Right, labelled wrong", "Wrong, labelled right", box=None)
    for path in [*sorted(arguments.data.glob("traces/*.jsonl")), *arguments.data.glob("grading_cases.jsonl")]:
        counts = {"RRS": Counter(), "math-verify": Counter()}
        with path.open(encoding="utf-8") as lines:
            for number, row in enumerate(map(json.loads, lines), 1):
                if row["gold"] is None:
                    continue
                label, answer = row.get("label", row.get("expected")), extract_answer(row["output"])
                grades = grade(row, answer).correct, math_verify_alone(row["output"], str(row["gold"]))
                for count, correct in zip(counts.values(), grades, strict=True):
                    count[correct - label] += 1
                if arguments.list and {*grades} != {label}:
                    found = {"label": label, **dict(zip(counts, grades, strict=True))}
                    print(json.dumps({"row": f"{path.stem}:{number}", **found, "gold": row["gold"], "answer": answer}))
        for grader, count in counts.items():
            if count:
                table.add_row(path.stem, str(count.total()), grader, *(str(count[side]) for side in (0, 1, -1)))
    if not table.rows:
        parser.error(f"{arguments.data} holds no labelled mathematics outputs")
    Console(width=120).print(table)


if __name__ == "__main__":
    main()
