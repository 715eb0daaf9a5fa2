"""Questions on five databases. The only rule is that the query runs and returns rows."""

import sqlite3
from collections import Counter
from contextlib import closing
from functools import cache, partial
from itertools import permutations
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dspy

from experiments.rules.cases import Case, Outputs, read_rows, split_of
from rrs_program import Check, rules

_DATABASES = TemporaryDirectory()
_MOST_STEPS = 50_000_000
_BY_TABLES: dict[str, Path] = {}


class Query(dspy.Signature):
    """Write one SQLite query that answers the question."""

    tables: str = dspy.InputField()
    question: str = dspy.InputField()
    sql: str = dspy.OutputField()


def load(folder: Path, split: str) -> list[Case]:
    cases = []
    for example in examples(folder, split):
        checks = [rules.sql_runs(_BY_TABLES[example.tables], rows=True)]
        cases.append(Case(example.id, Query, example.inputs().toDict(), checks, partial(is_right, example)))
    return cases


def examples(folder: Path, split: str) -> list[dspy.Example]:
    found = []
    for row in split_of(read_rows(folder / "sql" / "questions.jsonl"), split, tuning=35, test=100):
        database = built(folder / "sql" / f"{row['database']}.sql")
        tables = tables_of(database)
        _BY_TABLES[tables] = database
        inputs = {"tables": tables, "question": f"{row['question']} {row['instructions']}".strip()}
        gold = {"sql": row["gold"][0], "right_queries": row["gold"]}
        found.append(dspy.Example(id=str(row["id"]), benchmark="sql", **inputs, **gold).with_inputs(*inputs))
    return found


def query_runs(inputs: dict[str, Any], prediction: dspy.Prediction) -> Check:
    """The rule, for a module that is asked about all the databases."""
    return rules.sql_runs(_BY_TABLES[inputs["tables"]], rows=True)(inputs, prediction)


def is_right(example: dspy.Example, outputs: Outputs | dspy.Prediction) -> bool:
    return gives_gold_rows(_BY_TABLES[example.tables], example.right_queries, outputs)


@cache
def built(script: Path) -> Path:
    database = Path(_DATABASES.name, f"{script.stem}.db")
    with closing(sqlite3.connect(database)) as connection:
        connection.executescript(script.read_text(encoding="utf-8"))
    return database


def tables_of(database: Path) -> str:
    lines = []
    for (table,) in rows_of(database, "SELECT name FROM sqlite_master WHERE type = 'table'"):
        columns = rows_of(database, f"SELECT name, lower(type) FROM pragma_table_info('{table}')")
        lines.append(f"{table}({', '.join(' '.join(column) for column in columns)})")
    return "\n".join(lines)


def rows_of(database: Path, query: str) -> list[tuple[Any, ...]]:
    with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as connection:
        connection.set_progress_handler(lambda: True, _MOST_STEPS)
        rows = connection.execute(query).fetchall()
    return [tuple(round(cell, 4) if isinstance(cell, float) else cell for cell in row) for row in rows]


def gives_gold_rows(database: Path, gold: list[str], outputs: Outputs) -> bool:
    """In any order, and perhaps with further columns."""
    query = outputs["sql"].strip().removeprefix("```sql").removesuffix("```")
    try:
        given = rows_of(database, query)
    except sqlite3.Error:
        return False
    return any(has_columns(given, rows_of(database, right)) for right in gold)


def has_columns(given: list[tuple[Any, ...]], wanted: list[tuple[Any, ...]]) -> bool:
    if len(given) != len(wanted) or not wanted:
        return given == wanted
    wanted_columns = [Counter(column) for column in zip(*wanted, strict=True)]
    usable = [column for column in zip(*given, strict=True) if Counter(column) in wanted_columns]
    choices = permutations(usable, len(wanted_columns))
    return any(Counter(zip(*columns, strict=True)) == Counter(wanted) for columns in choices)
