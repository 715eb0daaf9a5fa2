"""`rrs data`: show problems as they are read."""

import json
from dataclasses import asdict
from typing import Annotated, Any

from typer import Option

from rrs_program.cli import task_options
from rrs_program.cli.source_options import Limit, Source, SourceFlags
from rrs_program.cli.terminal import plain
from rrs_program.transcript import text_or_json


def data(
    source: Source,
    reading: SourceFlags,
    signature: task_options.Signature = None,
    limit: Limit = None,
    as_json: Annotated[bool, Option("--json", help="Print a line of JSON for each problem.")] = False,
) -> None:
    """Show the problems of a benchmark or a file, as they are read."""
    from rrs_program.evaluation.data.problems import read_problems

    problems = read_problems(source, signature=task_options.signature(signature), limit=limit, **reading.options())
    by_fields = signature or problems[0]["kind"] not in ("math", "code")
    for problem in problems:
        if by_fields:
            from rrs_program.tasks.values import plain as plain_values

            problem = plain_values(problem)
        print(json.dumps(problem, default=asdict) if as_json else plain((_fields if by_fields else _describe)(problem)))
    if not as_json:
        print(plain(f"{len(problems):,} problem{'s' * (len(problems) != 1)} from {problems[0]['benchmark']}"))


def _fields(problem: dict[str, Any]) -> str:
    lines = [f"{name}: {text_or_json(v)}\n" for name, v in problem.items() if name not in ("id", "benchmark", "kind")]
    return f"[{problem.get('id')}]\n{''.join(lines)}"


def _describe(problem: dict[str, Any]) -> str:
    if "public_tests" in problem:
        check = f"tests: {len(problem['public_tests'])} public, {'and' if problem['private_tests'] else 'no'} private"
    else:
        check = "   ".join(f"{name}: {problem[name]}" for name in ("gold", "unit", "error") if problem.get(name))
    return f"[{problem['id']}] {problem['problem']}\n{check}\n"
