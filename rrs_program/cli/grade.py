"""`rrs grade`: grade recorded outputs."""

import json
from collections import Counter, defaultdict
from pathlib import Path
from typing import Annotated, Any

from rich.table import Column, Table
from typer import Argument, Option

from rrs_program.cli import source_options as options
from rrs_program.cli.terminal import out, plain
from rrs_program.errors import InputError
from rrs_program.progress import ProgressBar


def grade(
    file: Annotated[
        Path,
        Argument(
            metavar="FILE",
            help="A table with a model's `output` in each row, and either `gold` (with an optional `benchmark`) or "
            "`problem_id`.",
        ),
    ],
    problems: Annotated[
        str | None, Option(metavar="SOURCE", help="Where to look up `problem_id`. Code needs this.")
    ] = None,
    tolerance: Annotated[
        float | None, Option(metavar="X", help="Relative: 0.01 is 1%. Default: the benchmark's own rule.")
    ] = None,
    no_sandbox: Annotated[
        bool, Option("--no-sandbox", help="Run generated code unconfined, with all of your access.")
    ] = False,
    last_block: Annotated[
        bool, Option("--last-block", help="Run a reply's last fenced block, whatever it holds, as LiveCodeBench does.")
    ] = False,
    release: options.Release = None,
    encoding: options.Encoding = None,
    as_json: Annotated[bool, Option("--json", help="Print a line of JSON for each row.")] = False,
) -> None:
    """Grade recorded outputs, of mathematics or of code."""
    from rrs_program.evaluation.data.problems import load_problems
    from rrs_program.evaluation.recorded import grade_recorded, read_recorded

    if tolerance is not None and not 0 <= tolerance < 1:
        raise InputError(f"--tolerance is a fraction from 0 to below 1 (0.01 is 1%), not {tolerance:g}")
    listed = load_problems(problems, release=release) if problems else None
    records = read_recorded(file, listed, encoding=encoding, last_block=last_block)
    results = grade_recorded(records, tolerance=tolerance, sandbox=not no_sandbox)
    with ProgressBar(transient=True) as progress:
        graded = list(progress.track(results, total=len(records), description="Grading"))
    if as_json:
        for result in graded:
            print(json.dumps(result))
    else:
        _summarise(graded)


def _summarise(results: list[dict[str, Any]]) -> None:
    groups = defaultdict(list)
    for result in results:
        groups[result["benchmark"] or "(unnamed)"].append(result)
    figures = (Column(name, justify="right") for name in ("Rows", "Correct", "Accuracy"))
    table = Table(Column("Benchmark", overflow="fold"), *figures, "The rest", box=None, pad_edge=False)
    for name, group in [*groups.items(), *[("all", results)] * (len(groups) > 1)]:
        failures = Counter(result["verdict"] for result in group if not result["correct"])
        correct = len(group) - failures.total()
        rest = ", ".join(f"{count:,} {verdict.replace('_', ' ')}" for verdict, count in failures.most_common())
        table.add_row(plain(name), f"{len(group):,}", f"{correct:,}", f"{correct / len(group):.1%}", rest)
    out.print(table)
