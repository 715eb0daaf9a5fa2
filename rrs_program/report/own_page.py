"""A run's own page, in its folder and in MLflow."""

from pathlib import Path

from rrs_program.errors import require

PAGE = "report.html"
MAX_MEGABYTES = 150


def require_page() -> None:
    require("eval", "scipy", "matplotlib", "sphinxcontrib", "sphinxcontrib.katex")


def write_own_page(folder: Path) -> None:
    require_page()
    from rrs_program.integrations.tracking import log_file
    from rrs_program.report.contents import Contents
    from rrs_program.report.page import write_page

    contents = Contents([folder])
    write_page(contents, folder / PAGE, MAX_MEGABYTES)
    log_file(contents.sections[0].run.info.mlflow, folder / PAGE)
