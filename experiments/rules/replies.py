"""Keep every request's reply in a file. Methods then share their drafts, and a run resumes."""

import json
from collections import defaultdict
from datetime import datetime
from pathlib import Path

from pydantic import ConfigDict, TypeAdapter

from experiments.rules.cases import read_rows
from rrs_program.engines.base import Completion
from rrs_program.transcript import Step
from rrs_program.writing.replay import Keeper, Replay

_DATE = datetime(2026, 12, 31)
"""SmolLM3's template tells it the date."""
_COMPLETION = TypeAdapter(tuple[Completion], config=ConfigDict(ser_json_bytes="base64", val_json_bytes="base64"))


class Replies:
    def __init__(self, path: Path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        self._path = path
        self._known: dict[str, dict[str, Completion]] = defaultdict(dict)
        for row in read_rows(path):
            (self._known[row["id"]][row["key"]],) = _COMPLETION.validate_json(row["completion"])

    def replay(self, case_id: str) -> Replay:
        return Replay(case_id, self._known[case_id], _OfCase(self._path, case_id), _DATE)


class _OfCase(Keeper):
    def __init__(self, path: Path, case_id: str):
        self._path = path
        self._case_id = case_id

    def keep(self, step: Step, completion: Completion) -> None:
        row = {"id": self._case_id, "key": step.key, "completion": _COMPLETION.dump_json((completion,)).decode()}
        with self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")
