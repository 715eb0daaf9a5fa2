"""`rrs regrade`: grade a stored run again."""

from pathlib import Path
from typing import Annotated

import typer

from rrs_program.cli import model_options as options
from rrs_program.cli.report import show


def regrade(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")],
    problems: Annotated[
        list[str] | None,
        typer.Option("--problems", metavar="SOURCE", help="The same problems with corrected gold answers or tests."),
    ] = None,
    tolerance: options.Tolerance = None,
    sandbox: options.Sandbox = True,
    track: options.Track = True,
    as_json: options.AsJson = False,
) -> None:
    """Grade a run's stored answers again, with no model."""
    from rrs_program.evaluation import regrade as regrading

    regrading.regrade(folder, problems or (), tolerance=tolerance, sandbox=sandbox, track=track)
    show([folder], as_json=as_json)
