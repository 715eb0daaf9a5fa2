"""A ReAct agent that answers questions from a database. The only rule is that its query runs."""

import re
import shutil
from pathlib import Path
from typing import Any

import dspy
from dspy.utils.exceptions import AdapterParseError

from experiments.rules import sql
from experiments.rules.cases import read_rows, split_of
from rrs_program import rules, with_reflection

SIZES = {"tune": 8, "test": 40}
TURNS = 3
MORE_TURNS = 5
"""For a plain agent, so that it may spend what the repairs do."""
DATABASES = ("academic", "geography", "scholar")
"""On a CPU, reading the other two's long schemas would take most of the time."""
_MOST_CELLS = 10
"""In a gold result, so that an answer can spell it out."""
_SHOWN_ROWS = 12


class Lookup(dspy.Signature):
    """Answer the question from the database. Run a query first, and then submit what it returned."""

    tables: str = dspy.InputField()
    question: str = dspy.InputField()
    answer: str = dspy.OutputField()


class Analyst(dspy.Module):
    """One agent for each database."""

    def __init__(self, databases: dict[str, Path]):
        self.databases = databases
        self.agents = {name: dspy.ReAct(Lookup, [query_tool(path)], TURNS) for name, path in databases.items()}

    def forward(self, database: str, question: str) -> dspy.Prediction:
        history = dspy.History(messages=[])
        tables = sql.tables_of(self.databases[database])
        try:
            answer = self.agents[database](tables=tables, question=question, history=history).answer
        except (AdapterParseError, ValueError):  # It never submitted. Its calls still count.
            answer = ""
        results = [
            result for event in history.messages for result in event["tool_calls"].tool_call_results.tool_call_results
        ]
        return dspy.Prediction(answer=answer, calls=len(results), failed=sum(result.is_error for result in results))


def query_tool(database: Path) -> dspy.Tool:
    def run_sql(query: str) -> list[tuple[Any, ...]]:
        """Run one SQLite query, and return its first rows."""
        return sql.rows_of(database, query)[:_SHOWN_ROWS]

    return dspy.Tool(run_sql)


def with_more_turns(plain: Analyst) -> Analyst:
    twin = plain.deepcopy()
    for agent in twin.agents.values():
        agent.max_iters = MORE_TURNS
    return twin


def comparison(folder: Path, split: str, out: Path) -> dict[str, Any]:
    """The arguments of `evaluate`."""
    out.mkdir(parents=True, exist_ok=True)
    scripts = [folder / "sql" / f"{name}.sql" for name in DATABASES]
    # A rule holds its database's path, so that must stay the same for a run to resume.
    databases = {script.stem: Path(shutil.copy(sql.built(script), out)).resolve() for script in scripts}
    plain = Analyst(databases)
    own = {f"agents['{name}']": [rules.sql_runs(path, on="run_sql.query")] for name, path in databases.items()}
    return {
        "problems": examples(folder, split, databases),
        "signature": "database, question -> answer",
        "baseline": plain,
        "program": with_reflection(plain, only=own, on_fail="best"),
        "methods": {"more-turns": with_more_turns(plain)},
        "metrics": {"right": is_right, "failing calls": failing_calls, "calls": calls},
    }


def examples(folder: Path, split: str, databases: dict[str, Path]) -> list[dspy.Example]:
    found = []
    for row in split_of(read_rows(folder / "sql" / "questions.jsonl"), split, tuning=35, test=100):
        if row["database"] not in databases:
            continue
        results = [sql.rows_of(databases[row["database"]], query) for query in row["gold"]]
        results = [[cell for cells in rows for cell in cells if cell is not None] for rows in results]
        if short := [cells for cells in results if 0 < len(cells) <= _MOST_CELLS]:
            question = f"{row['question']} {row['instructions']}".strip()
            found.append(dspy.Example(id=row["id"], database=row["database"], question=question, results=short))
    return sorted(found[: SIZES[split]], key=lambda example: example.database)


def is_right(example: dspy.Example, prediction: dspy.Prediction) -> bool:
    """The answer names every value of one of the gold results."""
    return any(all(is_named(cell, prediction.answer) for cell in cells) for cells in example.results)


def is_named(cell: Any, answer: str) -> bool:
    if isinstance(cell, str):
        return bool(re.search(rf"(?i)(?<!\w){re.escape(cell)}(?!\w)", answer))
    numbers = re.findall(r"-?\d+(?:\.\d+)?", re.sub(r"(?<=\d),(?=\d{3}\b)", "", answer))
    return any(abs(float(number) - cell) <= 0.005 + 1e-9 for number in numbers)


def failing_calls(example: dspy.Example, prediction: dspy.Prediction) -> int:
    return prediction.failed


def calls(example: dspy.Example, prediction: dspy.Prediction) -> int:
    return prediction.calls
