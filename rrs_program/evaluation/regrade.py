"""Grade a stored run again, with no model."""

import re
from collections.abc import Iterator, Mapping
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import dspy

from rrs_program.errors import InputError, RRSError, require
from rrs_program.evaluation.dashboard.publish import open_tracker, publish
from rrs_program.evaluation.data.examples import Asking, Problems, gather, require_gold, restored
from rrs_program.evaluation.data.problems import load_problems
from rrs_program.evaluation.grading import GRADER
from rrs_program.evaluation.runs import Problem, Run, Unit, identity, locked, replace_file
from rrs_program.evaluation.runs.grades import Grader, mark_again
from rrs_program.evaluation.runs.recorder import OF_METRIC, Recorder
from rrs_program.evaluation.runs.writer import record, save_problems
from rrs_program.tasks import Grading, Metric, OwnTask, require_graders, task_for_kind, task_of
from rrs_program.tasks.metric import named_metrics

if TYPE_CHECKING:
    from rrs_program.evaluation.analysis.overview import Summary


def regrade(
    folder: str | Path,
    problems: Problems = (),
    *,
    signature: str | type[dspy.Signature] | None = None,
    metric: Metric | None = None,
    metrics: Mapping[str, Metric] | None = None,
    tolerance: float | None = None,
    sandbox: bool = True,
    metric_timeout: float = Grading.metric_timeout,
    track: bool = True,
    progress: bool = True,
) -> "Summary":
    """Grade a run's stored answers again: with today's grader, other metrics or `tolerance`, or mended `problems`.

    A folder holds no code. So a run that had a metric needs one again, and a signature with types of your own needs
    to be given again. If the metric fails on any answer, nothing is changed.
    """
    require("eval", "scipy")
    named = named_metrics(metric, metrics)
    metric = named[0][1] if named else metric
    with locked(Run(folder).folder):
        run = Run(folder)
        asking = _asking(run, signature, metric, sandbox)
        examples = _examples(run, gather(problems, None, asking) if problems else [], asking)
        require_gold(example for example in examples.values() if isinstance(task_of(example), OwnTask))
        tolerance = run.info.settings.get("tolerance") if tolerance is None else tolerance
        grading = Grading(tolerance, sandbox, metric_timeout=metric_timeout, metrics=named)
        require_graders(examples.values(), grading)
        _mark_all(run, examples, grading, progress)
        run.info.settings |= {"grader": GRADER} | ({} if tolerance is None else {"tolerance": tolerance})
        if metric:
            run.info.settings |= {"metric": identity.of_task(asking)["metric"]} | identity.of_metrics(grading)
        save_problems(run, map(record, examples.values()))
        return publish(run, open_tracker(run, track and bool(run.info.mlflow)), progress)


def _mark_all(run: Run, examples: dict[tuple[str, str], dspy.Example], grading: Grading, progress: bool) -> None:
    """A judge is asked afresh, and may now be another model."""
    run.info.served = {name: model for name, model in run.info.served.items() if not name.startswith(OF_METRIC)}

    @cache
    def grader_for(unit: Unit) -> Grader:
        replay = recorder.metric_replay(unit)
        replay.known.clear()
        return Grader(examples[unit[:2]], grading, replay)

    def lines() -> Iterator[str]:
        for stored, fresh in mark_again(run, grader_for, progress, errors_too=True):
            if isinstance(fresh, RRSError):
                where = f"problem {stored.problem_id} of {stored.benchmark}"
                raise InputError(f"{where}: {fresh}; no grade was changed") from fresh
            yield (fresh or stored).model_dump_json()

    with closing(Recorder(run)) as recorder:
        replace_file(run.results_path, lines())


def _asking(run: Run, signature: str | type[dspy.Signature] | None, metric: Metric | None, sandbox: bool) -> Asking:
    fields, graded_by = run.info.settings.get("signature"), run.info.settings.get("metric")
    if run.info.settings.get("metrics") and not metric:
        raise InputError(f"{run.folder} was graded by {', '.join(run.info.settings['metrics'])}: give metrics= again")
    if graded_by and not metric:
        raise InputError(f"{run.folder} was graded by the metric {graded_by['name']}: give it, or another, by --metric")
    if signature is not None:
        given = OwnTask(signature).fields
        # A whole program's signature is guessed from its examples, so it may lack the types.
        if not re.fullmatch(re.sub(r":\\ Any\b", "(: .+?)?", re.escape(fields or "")), given):
            raise InputError(
                f"{run.folder} was run with {f'the signature {fields}' if fields else 'none'}, not {given}"
            )
    elif fields:
        try:
            signature = dspy.make_signature(fields, custom_types={"Code": dspy.Code, "History": dspy.History})
        except ValueError:
            raise InputError(f"the signature {fields} has types of your own: give it by --signature") from None
    return Asking(signature, metric, sandbox)


def _examples(run: Run, given: list[dspy.Example], asking: Asking) -> dict[tuple[str, str], dspy.Example]:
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
        if asking.metric and problem.input_fields is None:
            raise InputError(f"{key[0]} was run with RRS's own grader, whose answers a metric cannot be given")
        if example is None and not task_for_kind(problem.kind).has_gold:
            raise InputError(f"the tests of problem {key[1]} of {key[0]} are needed: name their source with --problems")
        if example is not None and _asked(example) != _asked(problem):
            raise InputError(f"problem {key[1]} of {key[0]} has another text than the one that was answered")
        if example is None and asking.metric and problem.unkept:
            raise InputError(
                f"the run folder could not keep the type of `{problem.unkept[0]}`, which the metric may need: "
                "give the problems again"
            )
        if example is None:
            example = restored(problem.model_dump(), asking)
        examples[key] = example.copy(problem=problem.problem)  # With the instructions, which `asking` may lack.
    return examples


def _asked(problem: Problem | dspy.Example) -> object:
    own = problem.input_fields if isinstance(problem, Problem) else problem.get("task") and problem.input_fields
    return own or problem.problem
