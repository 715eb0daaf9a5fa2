"""The study's two tasks, each as the arguments of `evaluate`."""

from pathlib import Path
from typing import Any

from experiments.auto import TUNING
from experiments.rules import sql
from rrs_program import RRSModule, load_problems

METHODS = ("base", "base-forced", "cod", "critique-only", "direct-revision", "rrs", "vote")
AUTO = "auto"


def gsm8k(source: str, split: str, budget: int | None) -> dict[str, Any]:
    """No check: the critic is on its own, as in the paper."""
    problems = load_problems(source)
    parts = {"tune": problems[:TUNING], "test": problems[TUNING:]}
    return {"problems": parts[split], "budget": budget or 768, "methods": [*METHODS, "rrs-auto"]}


def text_to_sql(folder: Path, split: str, budget: int | None) -> dict[str, Any]:
    """The rule is that the query returns rows. Critique and revision hear its finding, and the vote obeys it."""
    budget = budget or 512
    auto = RRSModule.auto(sql.Query, rules=[sql.query_runs], budget=budget)
    return {
        "problems": sql.examples(folder, split),
        "signature": sql.Query,
        "metric": sql.is_right,
        "verifier": sql.query_runs,
        "budget": budget,
        "methods": [*METHODS, (AUTO, auto)],
    }
