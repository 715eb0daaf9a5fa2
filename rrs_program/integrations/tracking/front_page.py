"""What an experiment shows at first sight. MLflow's list of runs has no figures until someone chooses its columns."""

import json
from hashlib import sha256
from typing import Any

from rrs_program.transcript import as_markdown

NOTE = "mlflow.note.content"
_OUR_NOTE = "rrs.note"
_VIEW = "rrs-verdicts"
_WIDTHS = {"verdict": 110, "gain": 190, "score": 170, "spends": 250}


def show_latest(client: Any, experiment_id: str, run_id: str, title: str, sentence: str) -> None:
    """A description that somebody has written, or a view that they have changed, stays."""
    tags = client.get_experiment(experiment_id).tags
    if (view := f"mlflow.sharedViewState.{_VIEW}") not in tags:
        client.set_experiment_tag(experiment_id, view, _saved_view())
    if tags.get(NOTE) and _digest(tags[NOTE]) != tags.get(_OUR_NOTE):
        return
    runs = f"#/experiments/{experiment_id}/runs"
    note = (
        f"**[{as_markdown(title)}]({runs}/{run_id})**: {as_markdown(sentence[:1500])} "
        f"[All verdicts]({runs}?viewStateShareKey={_VIEW})"
    )
    client.set_experiment_tag(experiment_id, NOTE, note)
    client.set_experiment_tag(experiment_id, _OUR_NOTE, _digest(note))


def _saved_view() -> str:
    state = {
        "selectedColumns": [f"tags.`{name}`" for name in _WIDTHS],
        "columnWidths": {f"tags.`{name}`": width for name, width in _WIDTHS.items()},
    }
    return json.dumps({"name": "Verdicts", "createdAt": 0, "state": json.dumps(state)})


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:16]
