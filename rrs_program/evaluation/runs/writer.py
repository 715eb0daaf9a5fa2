"""Write a run folder: one writer at a time, one experiment a folder, one line a result."""

import math
import uuid
import zlib
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any

import dspy

from rrs_program.engines.base import Completion
from rrs_program.errors import InputError
from rrs_program.evaluation.data.problems import fingerprint
from rrs_program.evaluation.runs.identity import ELSEWHERE, date_of, require_same, stored_settings
from rrs_program.evaluation.runs.jsonl import Appender, locked, replace_file
from rrs_program.evaluation.runs.records import Arm, Problem, Request, Result, RunInfo
from rrs_program.evaluation.runs.store import Run, Unit
from rrs_program.tasks import OwnTask, task_of
from rrs_program.transcript import Step
from rrs_program.writing.replay import Replay


@contextmanager
def open_run(
    folder: Path, lm: dspy.BaseLM, settings: dict[str, Any], problems: list[Problem], arms: list[Arm]
) -> Iterator["Writer"]:
    """Start a run, or go on with it. What would make it another experiment is refused before anything is changed."""
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder), ExitStack() as files:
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
        # Errors are tried again, and their lines make way.
        if any(result.status == "error" for result in run.results()):
            asked = {(problem.benchmark, problem.problem_id) for problem in problems}
            names = {arm.name for arm in arms}
            lasting = (
                result
                for result in run.results()
                if result.status != "error" or result.arm not in names or result.key[:2] not in asked
            )
            replace_file(run.results_path, (result.model_dump_json() for result in lasting))
        results, transcripts = (
            files.enter_context(closing(Appender(path))) for path in (run.results_path, run.transcripts_path)
        )
        yield Writer(run, results, transcripts)


def record(example: dspy.Example) -> Problem:
    fields = {name: example.get(name) for name in ("benchmark", "problem", "kind", "gold", "error", "unit")}
    if isinstance(task := task_of(example), OwnTask):
        fields |= {"input_fields": example.input_fields, "other_fields": example.other_fields}
        fields["unkept"] = example.get("unkept") or task.unkept(example.given)
    return Problem(problem_id=example.id, fingerprint=fingerprint(example), **fields)


def save_info(run: Run) -> None:
    replace_file(run.info_path, [run.info.model_dump_json(indent=2)])


def save_problems(run: Run, problems: Iterable[Problem]) -> None:
    problems = list(problems)
    replace_file(run.problems_path, (problem.model_dump_json() for problem in problems))
    run.info.data_hash = sha256("".join(sorted(problem.fingerprint for problem in problems)).encode()).hexdigest()
    save_info(run)


class Writer:
    def __init__(self, run: Run, results: Appender, transcripts: Appender):
        self.run, self._results, self._transcripts = run, results, transcripts
        self.on_request: Callable[[Step], None] = lambda step: None
        self.max_cost: float | None = None
        self._spent = 0.0

    def limit_cost(self, max_cost: float | None) -> None:
        """Make no new request once the folder's requests have cost so many dollars."""
        if max_cost is not None:
            self.max_cost, self._spent = max_cost, math.fsum(filter(None, self.run.costs))

    def may_ask(self) -> bool:
        return self.max_cost is None or self._spent < self.max_cost

    def replay(self, unit: Unit) -> Replay:
        """A replay that knows the stored replies for a sample, and stores each new one."""

        def keep(step: Step, completion: Completion) -> None:
            self._transcripts.add(
                Request(
                    benchmark=unit[0],
                    problem_id=unit[1],
                    sample=unit[2],
                    ids=b64encode(zlib.compress(completion.ids, 1)).decode() if completion.ids else "",
                    stopped_on=completion.stopped_on,
                    logprobs=completion.logprobs,
                    seconds=completion.seconds,
                    **{name: value for name, value in vars(step).items() if name in Request.model_fields},
                )
            )
            self._spent += step.cost or 0.0
            self.on_request(step)

        return Replay("/".join(map(str, unit)), self.run.completions(unit), keep, self.run.info.date, self.may_ask)

    def add(self, result: Result) -> None:
        self._results.add(result)
        if self.max_cost is not None and result.untraced_tokens:
            raise InputError(
                f"{result.arm} calls a model that RRS cannot follow, so no limit of cost can hold: "
                "give that model to its predictor with `set_lm`, in place of `dspy.context`"
            )

    def reread(self) -> None:
        """Take in the requests that were stored since the folder was opened."""
        info, self.run = self.run.info, Run(self.run.folder)
        self.run.info = info
