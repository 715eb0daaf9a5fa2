"""`rrs regrade`: grade a stored run again."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rrs_program.cli.model_options import AsJson, GradingFlags
from rrs_program.cli.report import show


def regrade(
    folder: Annotated[Path, Argument(metavar="DIR", help="A run folder.")],
    grading: GradingFlags,
    problems: Annotated[
        list[str] | None, Option(metavar="SOURCE", help="The same problems with corrected gold answers or tests.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Grade a run's stored answers again, with no model."""
    from rrs_program.evaluation import regrade as regrading

    regrading.regrade(folder, problems or (), **asdict(grading))
    show([folder], as_json=as_json)
