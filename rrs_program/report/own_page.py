"""A run's own page, in its folder and in MLflow."""

import re
from contextlib import suppress
from pathlib import Path

from rrs_program.errors import require

PAGE = "report.html"
MAX_MEGABYTES = 150


def require_page() -> None:
    require("eval", "scipy", "matplotlib", "sphinxcontrib", "sphinxcontrib.katex")


def write_own_page(folder: Path, track: bool) -> None:
    """It keeps to the size that was chosen for the page that it replaces."""
    require_page()
    from rrs_program.integrations.tracking import log_file
    from rrs_program.report.contents import Contents
    from rrs_program.report.page import write_page

    contents = Contents([folder])
    write_page(contents, folder / PAGE, _limit_of(folder / PAGE))
    if track:
        log_file(contents.sections[0].run.info.mlflow, folder / PAGE)


def _limit_of(page: Path) -> float:
    with suppress(FileNotFoundError), page.open("rb") as file:
        if limit := re.search(rb'<meta name="max-mb" content="([\d.]+)">', file.read(2000)):
            return float(limit[1])
    return MAX_MEGABYTES
