"""`rrs report`: the comparison, printed and as a page."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rrs_program.cli.terminal import err, out, say
from rrs_program.errors import InputError
from rrs_program.report.own_page import MAX_MEGABYTES, PAGE, require_page


def report(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="Run folders from rrs eval.")],
    as_json: Annotated[bool, Option("--json", help="Print the figures as JSON.")] = False,
    markdown: Annotated[bool, Option("--markdown", help="Print the tables as Markdown.")] = False,
    html: Annotated[
        Path | None, Option(metavar="FILE", help="Write the page here, not to report.html in the first DIR.")
    ] = None,
    max_mb: Annotated[
        float, Option(min=0, help="Megabytes of transcripts in the page; flips and errors go in first.")
    ] = MAX_MEGABYTES,
) -> None:
    """Print the comparison and its verdict, and write report.html. Several runs are shown side by side."""
    show(folders, as_json=as_json, markdown=markdown, html=html, max_megabytes=max_mb)


def show(
    folders: list[Path],
    *,
    as_json: bool = False,
    markdown: bool = False,
    html: Path | None = None,
    max_megabytes: float = MAX_MEGABYTES,
) -> None:
    """Print the report, write its page, and add the page to the first run in MLflow."""
    if as_json and markdown:
        raise InputError("choose one of --json and --markdown")
    require_page()
    from rrs_program.integrations import tracking
    from rrs_program.report import text
    from rrs_program.report.contents import Contents
    from rrs_program.report.page import write_page

    contents = Contents(folders)
    path = html or folders[0] / PAGE
    if as_json:
        print(json.dumps(contents.to_dict() | {"page": str(path)}, indent=2), flush=True)
    elif markdown:
        print(text.markdown(contents), flush=True)
    else:
        text.print_report(contents, out)

    try:
        written = write_page(contents, path, max_megabytes)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; rrs report --html names another file") from None
    note = f"Wrote {path} ({path.stat().st_size / 1e6:,.1f} MB)"
    if written.left_out:
        note += f", without the transcripts of {written.left_out:,} of {written.samples:,} samples: see --max-mb"
    say(note, err)
    if html is None:  # Under another name, nothing would keep it up to date.
        tracking.log_file(contents.sections[0].run.info.mlflow, path)
