"""What an experiment shows at first sight. MLflow's list of runs has no figures until someone chooses its columns."""

import json
from collections.abc import Mapping
from hashlib import sha256
from typing import Any

from rrs_program.transcript import as_markdown

NOTE = "mlflow.note.content"
_OUR_NOTE = "rrs.note"
_VIEW = "rrs-verdicts"
_TAGS = ("verdict", "gain", "score", "spends")
_WIDTHS = (330, 100, 170, 150, 240)


def show_latest(client: Any, experiment_id: str, run_id: str, title: str, tags_of_run: Mapping[str, str]) -> None:
    """MLflow shows one line of a description. What somebody has written there, or changed in the view, stays."""
    tags = client.get_experiment(experiment_id).tags
    if (view := f"mlflow.sharedViewState.{_VIEW}") not in tags:
        client.set_experiment_tag(experiment_id, view, _saved_view())
    if tags.get(NOTE) and _digest(tags[NOTE]) != tags.get(_OUR_NOTE):
        return
    runs = f"#/experiments/{experiment_id}/runs"
    verdict = as_markdown(tags_of_run.get("verdict", "-"))
    figures = [as_markdown(tags_of_run[name]) for name in ("gain", "spends") if tags_of_run.get(name, "-") != "-"]
    latest = ", ".join([f"**{verdict}**", *figures])
    note = (
        f"[All verdicts]({runs}?viewStateShareKey={_VIEW}). "
        f"The latest: {latest}, in [{as_markdown(title)}]({runs}/{run_id})"
    )
    client.set_experiment_tag(experiment_id, NOTE, note)
    client.set_experiment_tag(experiment_id, _OUR_NOTE, _digest(note))


def _saved_view() -> str:
    columns = ["attributes.`Run Name`", *(f"tags.`{name}`" for name in _TAGS)]
    state = {
        "selectedColumns": columns[1:],
        "columnOrder": columns,
        "columnWidths": dict(zip(columns, _WIDTHS, strict=True)),
    }
    return json.dumps({"name": "Verdicts", "createdAt": 0, "state": json.dumps(state)})


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:16]
