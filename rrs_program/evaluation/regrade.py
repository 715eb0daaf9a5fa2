"""Grade a stored run again, with no model."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dspy

from rrs_program.errors import InputError, require
from rrs_program.evaluation.analysis.publish import publish
from rrs_program.evaluation.data.examples import Problems, gather
from rrs_program.evaluation.data.problems import load_problems
from rrs_program.evaluation.grading import GRADER
from rrs_program.evaluation.methods import METHODS
from rrs_program.evaluation.runs import Result, Run, locked, replace_file
from rrs_program.evaluation.runs.progress import progress_bar
from rrs_program.evaluation.runs.sample import grade_result
from rrs_program.evaluation.runs.writer import record, save_problems
from rrs_program.integrations.tracking import Tracker
from rrs_program.tasks import Rules, require_graders, task_for_kind

if TYPE_CHECKING:
    from rrs_program.evaluation.analysis.summary import Summary


def regrade(
    folder: str | Path,
    problems: Problems = (),
    *,
    tolerance: float | None = None,
    sandbox: bool = True,
    track: bool = True,
    progress: bool = True,
) -> "Summary":
    """Grade a run's stored answers again: with today's grader, another `tolerance`, or corrected `problems`."""
    require("eval", "scipy")
    with locked(Run(folder).folder):
        run = Run(folder)
        examples = _examples(run, gather(problems) if problems else [])
        if tolerance is not None:
            run.info.settings["tolerance"] = tolerance
        run.info.settings["grader"] = GRADER
        rules = Rules(run.info.settings.get("tolerance"), sandbox)
        require_graders({example.kind for example in examples.values()}, rules)
        grades: dict[tuple[str, str], dict[Any, Any]] = {key: {} for key in examples}

        def again(result: Result) -> str:
            if result.status == "ok":
                key, reflects = result.key[:2], result.initial_correct is not None
                grade_result(result, examples[key], rules, reflects, result.method not in METHODS, grades[key])
            return result.model_dump_json()

        def lines() -> Iterator[str]:
            results = run.results()
            while batch := list(islice(results, 512)):
                yield from pool.map(again, batch)

        with ThreadPoolExecutor() as pool, progress_bar(progress) as bar:
            replace_file(run.results_path, bar.track(lines(), sum(1 for _ in run.results()), description="Grading"))
        save_problems(run, map(record, examples.values()))
        tracker = Tracker(track and bool(run.info.mlflow), run.info.mlflow)
        tracker.start(run.info.id, run.folder.resolve().name, run.info.settings)
        return publish(run, tracker)


def _examples(run: Run, given: list[dspy.Example]) -> dict[tuple[str, str], dspy.Example]:
    fresh = {(example.benchmark, example.id): example for example in given}
    stored = list(run.problems())
    if given and not any((problem.benchmark, problem.problem_id) in fresh for problem in stored):
        raise InputError(f"none of the problems of {given[0].benchmark} is in {run.folder}")
    # A run folder holds no tests, so coding problems are read from their source again.
    untested = {problem.benchmark for problem in stored if not task_for_kind(problem.kind).has_gold}
    for benchmark in untested - {example.benchmark for example in given}:
        if source := run.info.sources.get(benchmark):
            fresh |= {(benchmark, e.id): e for e in load_problems(source["source"], **source["options"])}
    examples = {}
    for problem in stored:
        example = fresh.get(key := (problem.benchmark, problem.problem_id))
        if example is None and not task_for_kind(problem.kind).has_gold:
            raise InputError(f"the tests of problem {key[1]} of {key[0]} are needed: name their source with --problems")
        if example is not None and example.problem != problem.problem:
            raise InputError(f"problem {key[1]} of {key[0]} has another text than the one that was answered")
        examples[key] = example or dspy.Example(id=problem.problem_id, **problem.model_dump(exclude={"problem_id"}))
    return examples
