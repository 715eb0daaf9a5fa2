"""`rrs data`: show problems as they are read."""

import json
from dataclasses import asdict
from typing import Annotated, Any

import typer

from rrs_program.cli import source_options as options
from rrs_program.cli.terminal import plain


def data(
    source: options.Source,
    limit: options.Limit = None,
    problem_column: options.ProblemColumn = None,
    gold_column: options.GoldColumn = None,
    id_column: options.IdColumn = None,
    split: options.Split = None,
    config: options.Config = None,
    release: options.Release = None,
    since: options.Since = None,
    until: options.Until = None,
    encoding: options.Encoding = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each problem.")] = False,
) -> None:
    """Show the problems of a benchmark or a file, as they are read."""
    from rrs_program.evaluation.data.problems import read_problems

    problems = read_problems(
        source,
        limit=limit,
        problem_column=problem_column,
        gold_column=gold_column,
        id_column=id_column,
        split=split,
        config=config,
        release=release,
        since=since,
        until=until,
        encoding=encoding,
    )
    for problem in problems:
        print(json.dumps(problem, default=asdict) if as_json else plain(_describe(problem)))
    if not as_json:
        print(plain(f"{len(problems):,} problem{'s' * (len(problems) != 1)} from {problems[0]['benchmark']}"))


def _describe(problem: dict[str, Any]) -> str:
    if problem["kind"] == "code":
        check = f"tests: {len(problem['public_tests'])} public, {'and' if problem['private_tests'] else 'no'} private"
    else:
        check = "   ".join(f"{name}: {problem[name]}" for name in ("gold", "unit", "error") if problem.get(name))
    return f"[{problem['id']}] {problem['problem']}\n{check}\n"
