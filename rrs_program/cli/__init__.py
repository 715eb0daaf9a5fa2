"""The `rrs` command. Each command's file imports its heavy libraries inside the function."""

import sys

import typer

from rrs_program.cli.data import data
from rrs_program.cli.grade import grade
from rrs_program.cli.serve import PASS_FLAGS_ON, serve
from rrs_program.cli.terminal import plain
from rrs_program.errors import RRSError

app = typer.Typer(
    help="Make a reasoning model draft, criticise and revise, and measure whether that helps.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback()
def _commands() -> None:
    pass


app.command(context_settings=PASS_FLAGS_ON)(serve)
app.command()(data)
app.command()(grade)


def main() -> None:
    try:
        app()
    except (RRSError, OSError) as error:
        print("rrs: " + plain(" ".join(str(error).split())), file=sys.stderr)
        sys.exit(1)
