"""The notebooks run from top to bottom on the small model."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"


@pytest.mark.parametrize(
    ("name", "shows"),
    [
        ("1-first-cycle", "Initial answer"),
        ("2-inside-a-program", "side.critique"),
        ("3-compile-and-compare", "Be brief."),
    ],
)
def test_notebook(sglang_url, mlflow_client, tmp_path, monkeypatch, name, shows):
    monkeypatch.setenv("RRS_URL", sglang_url)
    monkeypatch.delenv("RRS_PROPOSER", raising=False)
    notebook = nbformat.read(NOTEBOOKS / f"{name}.ipynb", as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    assert shows in str([cell.get("outputs") for cell in notebook.cells])
