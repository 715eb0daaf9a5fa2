"""Write a run folder: one writer at a time, one experiment a folder, one line a result."""

import uuid
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any

import dspy

from rrs_program.errors import InputError
from rrs_program.evaluation.data.problems import fingerprint
from rrs_program.evaluation.runs.identity import ELSEWHERE, date_of, require_same, stored_settings
from rrs_program.evaluation.runs.jsonl import Appender, locked, replace_file
from rrs_program.evaluation.runs.recorder import Recorder
from rrs_program.evaluation.runs.records import Arm, Problem, Result, RunInfo
from rrs_program.evaluation.runs.store import Run
from rrs_program.tasks import OwnTask, task_of


@contextmanager
def open_run(
    folder: Path, lm: dspy.BaseLM, settings: dict[str, Any], problems: list[Problem], arms: list[Arm]
) -> Iterator["Writer"]:
    """Start a run, or go on with it. What would make it another experiment is refused before anything is changed."""
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        if not (folder / "run.json").exists():
            if strays := sorted(folder.glob("results.jsonl")) + sorted(folder.glob("problems.jsonl")):
                raise InputError(f"{folder} has a {strays[0].name} but no run.json: use another folder")
            info = RunInfo(id=uuid.uuid4().hex, rrs_version=version("rrs-program"), settings=settings)
            replace_file(folder / "run.json", [info.model_dump_json(indent=2)])
        run = Run(folder)
        run.info.settings = require_same(f"{folder} was run", stored_settings(run, lm), settings)
        stored_arms = {arm.name: arm for arm in run.info.arms}
        for arm in arms:
            kept = stored_arms.setdefault(arm.name, arm)
            kept.definition = require_same(f"in {folder}, {arm.name} was run", kept.definition, arm.definition)
        stored = {(problem.benchmark, problem.problem_id): problem for problem in run.problems()}
        for problem in problems:
            if stored.setdefault((problem.benchmark, problem.problem_id), problem).fingerprint != problem.fingerprint:
                raise InputError(
                    f"problem {problem.problem_id} of {problem.benchmark} is not the one in {folder}, {ELSEWHERE}; "
                    "for a corrected gold answer, use `rrs regrade`"
                )
        run.info.arms, run.info.date = list(stored_arms.values()), date_of(run, lm)
        save_problems(run, stored.values())
        with closing(Writer(run, Recorder(run, lm))) as writer:
            yield writer


def record(example: dspy.Example) -> Problem:
    fields = {name: example.get(name) for name in ("benchmark", "problem", "kind", "gold", "error", "unit")}
    if isinstance(task := task_of(example), OwnTask):
        fields |= {"input_fields": example.input_fields, "other_fields": example.other_fields}
        fields["unkept"] = example.get("unkept") or task.unkept(example.given)
    return Problem(problem_id=example.id, fingerprint=fingerprint(example), **fields)


def save_problems(run: Run, problems: Iterable[Problem]) -> None:
    problems = list(problems)
    replace_file(run.problems_path, (problem.model_dump_json() for problem in problems))
    run.info.data_hash = sha256("".join(sorted(problem.fingerprint for problem in problems)).encode()).hexdigest()
    run.save_info()


class Writer:
    def __init__(self, run: Run, recorder: Recorder):
        self.run = run
        self.recorder = recorder
        self._results = Appender(run.results_path)

    def add(self, result: Result) -> None:
        self._results.add(result)

    def rewrite(self, results: Iterable[Result]) -> None:
        replace_file(self.run.results_path, (result.model_dump_json() for result in results))
        self._results.close()
        self._results = Appender(self.run.results_path)

    def close(self) -> None:
        self._results.close()
        self.recorder.close()
