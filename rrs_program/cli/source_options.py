"""The flags of every command that reads a SOURCE. Each is the `load_problems` argument of the same name."""

from typing import Annotated, Any

import typer

SOURCE_HELP = (
    "A benchmark (aime24, amc23, minerva_math, math500, olympiadbench, gsm8k, livecodebench, practice), NAME=PATH "
    "for a local copy of one, your CSV, TSV, JSON, JSON Lines or Parquet file, or a Hugging Face dataset id."
)

Source = Annotated[str, typer.Argument(metavar="SOURCE", help=SOURCE_HELP)]
Sources = Annotated[list[str], typer.Argument(metavar="SOURCE...", help=SOURCE_HELP)]
Limit = Annotated[
    int | None, typer.Option("--limit", min=1, metavar="N", help="Only the first N problems of a source.")
]
ProblemColumn = Annotated[
    str | None, typer.Option("--problem-column", metavar="NAME", help="The column that holds the problem.")
]
GoldColumn = Annotated[
    str | None, typer.Option("--gold-column", metavar="NAME", help="The column that holds the right answer.")
]
IdColumn = Annotated[str | None, typer.Option("--id-column", metavar="NAME", help="The column that names a problem.")]
Split = Annotated[
    str | None, typer.Option("--split", metavar="NAME", help="A Hub dataset's split. Default: its only one, or test.")
]
Config = Annotated[str | None, typer.Option("--hub-config", metavar="NAME", help="A Hub dataset's config.")]
Release = Annotated[
    str | None,
    typer.Option("--release", metavar="vN", help="LiveCodeBench v1 to v6. Default: v1 from the Hub, all of a file."),
]
Since = Annotated[
    str | None, typer.Option("--since", metavar="YYYY-MM-DD", help="Only coding problems set on or after this day.")
]
Until = Annotated[
    str | None, typer.Option("--until", metavar="YYYY-MM-DD", help="Only coding problems set on or before this day.")
]
Encoding = Annotated[
    str | None,
    typer.Option("--encoding", metavar="NAME", help="A file's encoding, if not UTF-8, UTF-16 or Windows-1252."),
]


def reading(flags: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `load_problems` that were given, short of `limit`."""
    names = ("problem_column", "gold_column", "id_column", "split", "release", "since", "until", "encoding")
    given = {name: flags[name] for name in names} | {"config": flags["hub_config"]}
    return {name: value for name, value in given.items() if value is not None}
