"""The notebooks run from top to bottom on the small model, with smaller budgets."""

import os
import re
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"


@pytest.mark.parametrize(
    ("name", "budget", "shows"),
    [
        ("1-text-to-sql", 16, "Cache reuse"),
        ("2-extraction-in-a-program", 32, "extract: cannot_tell"),
        ("3-compile-and-compare", 16, "Be brief."),
        ("4-wrap-a-program", 20, "vs baseline"),
    ],
)
def test_notebook(sglang_url, mlflow_client, tmp_path, monkeypatch, name, budget, shows):
    monkeypatch.setenv("RRS_URL", sglang_url)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    notebook = nbformat.read(NOTEBOOKS / f"{name}.ipynb", as_version=4)
    for cell in notebook.cells:
        cell.source = re.sub(r"(?m)^BUDGET = \d+", f"BUDGET = {budget}", cell.source)
        cell.source = cell.source.replace("../experiments", str(NOTEBOOKS.parent / "experiments"))
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    assert shows in str([cell.get("outputs") for cell in notebook.cells])


def test_the_text_to_sql_comparison_is_short():
    cells = nbformat.read(NOTEBOOKS / "1-text-to-sql.ipynb", as_version=4).cells
    code = "\n".join(cell.source for cell in cells if "comparison" in cell.metadata.get("tags", []))
    assert 5 < len([line for line in code.splitlines() if line and not line.startswith("%%")]) <= 15
