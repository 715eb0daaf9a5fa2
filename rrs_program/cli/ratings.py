"""`rrs ratings`: blinded sheets for people, out and back."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from rrs_program.cli import source_options
from rrs_program.cli.model_options import AsJson, Folder, listed
from rrs_program.cli.terminal import out, say
from rrs_program.errors import InputError, require

ratings = Typer(help="Have people rate a run's reasoning, blind to the method.", no_args_is_help=True)


@ratings.command()
def export(
    folder: Folder,
    destination: Annotated[
        Path | None, Option("--out", metavar="FOLDER", help="Default: a new folder DIR/sheets-N.")
    ] = None,
    limit: Annotated[int, Option(min=1, metavar="N", help="How many problems to sample.")] = 50,
    methods: Annotated[str, Option(metavar="A,B", help="Only these, named as in the report. Default: all.")] = "",
    seed: Annotated[int, Option(metavar="N", help="Decides the sample and the order.")] = 0,
    semicolons: Annotated[
        bool, Option("--semicolons", help="Separate cells as Excel expects where decimals have a comma.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Sample problems that some method got wrong into shuffled, blinded sheets."""
    from rrs_program.evaluation.runs import Run
    from rrs_program.evaluation.study.sheets import export_sheets

    separator = ";" if semicolons else ","
    made = export_sheets(
        Run(folder), destination, problems=limit, seed=seed, methods=listed(methods), separator=separator
    )
    if as_json:
        sheets = {question: {"path": str(path), "rows": rows} for question, (path, rows) in made.sheets.items()}
        print(
            json.dumps({"problems": made.problems, "eligible": made.eligible, "sheets": sheets, "key": str(made.key)})
        )
        return
    advice = {
        "reasoning": "Give each rater a copy.",
        "critique": "It shows which texts come from reflection: give it to a rater only after the first is back.",
    }
    lines = [
        f"Sampled {made.problems:,} of the {made.eligible:,} problems that some method got wrong.",
        *(f"{path}: {rows:,} rows. {advice[question]}" for question, (path, rows) in made.sheets.items()),
        "The page beside a sheet has its instructions, and its texts laid out for reading.",
        f"Keep the key from the raters: {made.key}",
    ]
    say("\n".join(lines))


@ratings.command("import")
def import_(
    folder: Folder,
    sheets: Annotated[list[Path], Argument(metavar="SHEET...", help="Filled-in sheets, saved as CSV or TSV.")],
    rater: Annotated[
        str | None, Option(metavar="NAME", help="Default: the name in the sheet, or else the file's name.")
    ] = None,
    encoding: source_options.Encoding = None,
    as_json: AsJson = False,
) -> None:
    """Read filled-in sheets back. If any cell is unreadable, nothing is imported."""
    require("eval", "scipy")
    from rrs_program.evaluation.runs import Run
    from rrs_program.evaluation.study.figures import people_tables
    from rrs_program.evaluation.study.ratings import import_sheets
    from rrs_program.report.cells import Table
    from rrs_program.report.text import print_tables

    if rater is not None and not rater.strip():
        raise InputError("--rater is empty: give a name")
    run = Run(folder)
    done = import_sheets(run, sheets, rater=rater, encoding=encoding)
    changes = {change: done.changes[change] for change in ("new", "replaced", "withdrawn", "unchanged")}
    tables = people_tables(run)
    if as_json:
        rows = [row for sheet in done.sheets for row in sheet.rows if row.values or row.comment]
        read = [row.model_dump(include={"rater", "item", "values", "comment"}) for row in rows]
        print(json.dumps({**changes, "ratings": read, "tables": list(map(asdict, tables))}))
        return
    for sheet in done.sheets:
        rated = [row for row in sheet.rows if row.values]
        who = ", ".join(dict.fromkeys(row.rater for row in rated)) + ("" if sheet.named else " (the file's name)")
        say(f"{sheet.path}: {len(rated):,} of {len(sheet.rows):,} rows rated by {who}.")
    out.print("Rows: " + ", ".join(f"{count:,} {change}" for change, count in changes.items()) + ".")
    print_tables(map(Table.of_study, tables), out)
