"""`rrs regrade`: grade a stored run again."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rrs_program.cli.model_options import AsJson, GradingFlags
from rrs_program.cli.report import show
from rrs_program.cli.task_options import TaskFlags
from rrs_program.cli.terminal import err, say


def regrade(
    folder: Annotated[Path, Argument(metavar="DIR", help="A run folder.")],
    task: TaskFlags,
    grading: GradingFlags,
    problems: Annotated[
        list[str] | None, Option(metavar="SOURCE", help="The same problems with corrected gold answers or tests.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Grade a run's stored answers again, with no model."""
    from rrs_program.evaluation import regrade as regrading

    own = task.options()
    if own.pop("verifier", None):  # Taken, so that the task's flags can be copied from `rrs eval`.
        say("A verifier works while answers are written, so --verifier changes no grade.", err)
    regrading.regrade(folder, problems or (), **asdict(grading) | own)
    show([folder], as_json=as_json)
