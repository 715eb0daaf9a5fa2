"""The flags of every command that reads a SOURCE."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any

from typer import Argument, Option

SOURCE_HELP = (
    "A benchmark (aime24, amc23, minerva_math, math500, olympiadbench, gsm8k, livecodebench, practice, game24, "
    "bbh_TASK, humaneval, cruxeval_output, cruxeval_input), NAME=PATH "
    "for a local copy of one, your CSV, TSV, JSON, JSON Lines or Parquet file, or a Hugging Face dataset id."
)

Source = Annotated[str, Argument(metavar="SOURCE", help=SOURCE_HELP)]
Sources = Annotated[list[str], Argument(metavar="SOURCE...", help=SOURCE_HELP)]
Limit = Annotated[int | None, Option(min=1, metavar="N", help="Only the first N problems of a source.")]
Release = Annotated[
    str | None, Option(metavar="vN", help="LiveCodeBench v1 to v6. Default: v1 from the Hub, all of a file.")
]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="A file's encoding, if not UTF-8, UTF-16 or Windows-1252.")
]


@dataclass
class SourceFlags:
    problem_column: Annotated[str | None, Option(metavar="NAME", help="The column that holds the problem.")] = None
    gold_column: Annotated[str | None, Option(metavar="NAME", help="The column that holds the right answer.")] = None
    id_column: Annotated[str | None, Option(metavar="NAME", help="The column that names a problem.")] = None
    split: Annotated[
        str | None, Option(metavar="NAME", help="A Hub dataset's split. Default: its only one, or test.")
    ] = None
    hub_config: Annotated[str | None, Option(metavar="NAME", help="A Hub dataset's config.")] = None
    release: Release = None
    since: Annotated[
        str | None, Option(metavar="YYYY-MM-DD", help="Only coding problems set on or after this day.")
    ] = None
    until: Annotated[
        str | None, Option(metavar="YYYY-MM-DD", help="Only coding problems set on or before this day.")
    ] = None
    encoding: Encoding = None
    trust_gold: Annotated[
        bool | None, Option("--trust-gold", help="Take gold answers that look changed by a spreadsheet as they stand.")
    ] = None

    def options(self) -> dict[str, Any]:
        """The arguments of `load_problems` that were given."""
        return {name.removeprefix("hub_"): value for name, value in asdict(self).items() if value is not None}
