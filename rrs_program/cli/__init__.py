"""The `rrs` command. Each command's file imports its heavy libraries inside the function."""

import atexit
import gc
import io
import logging
import os
import sys

import typer

from rrs_program.cli.api import api
from rrs_program.cli.check import check
from rrs_program.cli.data import data
from rrs_program.cli.eval import evaluate
from rrs_program.cli.grade import grade
from rrs_program.cli.groups import expand_groups
from rrs_program.cli.judge import judge
from rrs_program.cli.optimize import optimize
from rrs_program.cli.ratings import ratings
from rrs_program.cli.regrade import regrade
from rrs_program.cli.report import report
from rrs_program.cli.serve import PASS_FLAGS_ON, serve
from rrs_program.cli.solve import solve
from rrs_program.cli.terminal import Warnings, plain
from rrs_program.errors import RRSError

app = typer.Typer(
    help="Make a reasoning model draft, criticise and revise, and measure whether that helps.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command(context_settings=PASS_FLAGS_ON)(serve)
for command in (check, solve, api, data, grade, judge, evaluate, report, regrade, optimize):
    app.command("eval" if command is evaluate else None)(expand_groups(command))
app.add_typer(ratings, name="ratings")


def main() -> None:
    # Libraries' notices about their own set-up would bury the one line that matters.
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A model writes any character, whatever the locale.
    logging.getLogger("rrs_program").addHandler(Warnings())
    gc.set_threshold(50_000)  # By default, a tenth of the libraries' start goes to collecting.
    atexit.register(gc.freeze)  # Or Python spends seconds at exit on collecting the libraries' objects.
    try:
        app()
    except Exception as error:
        dspy_errors = sys.modules.get("dspy.utils.exceptions")
        if not isinstance(error, (RRSError, OSError, *([dspy_errors.LMError] if dspy_errors else []))):
            raise
        message = " ".join([str(error), *getattr(error, "__notes__", [])])
        print("rrs: " + plain(" ".join(message.split())), file=sys.stderr)
        sys.exit(1)
