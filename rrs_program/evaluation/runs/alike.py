"""Before a run goes on, see that its stored answers are graded as the new ones will be.

A metric may read a setting from anywhere: a dict, a file, the environment. So it is not inspected, but asked again.
The requests that it makes are replayed, which makes a judge that has not changed free, and as steady as any metric.
"""

import logging
from collections.abc import Callable, Iterator, Mapping

import dspy

from rrs_program.errors import InputError, ModelChanged, RRSError
from rrs_program.evaluation.runs.grades import METRIC_ERROR, Grader, mark_again
from rrs_program.evaluation.runs.recorder import Recorder
from rrs_program.evaluation.runs.records import Key, Result
from rrs_program.evaluation.runs.requests import Unit
from rrs_program.evaluation.runs.writer import Writer
from rrs_program.tasks import Grading
from rrs_program.writing.replay import Refused

logger = logging.getLogger(__name__)
_AGAIN = "before a run goes on, the metric grades the stored answers again"
_GRADES = {"score", "initial_score", "scores"}


def grade_alike(
    writer: Writer,
    examples: Mapping[tuple[str, str], dspy.Example],
    grading: Grading,
    is_planned: Callable[[Result], bool],
    concurrency: int,
    progress: bool,
) -> None:
    """A result that cannot be graded from the folder becomes an error, and so is made again from its stored replies.

    One that `is_planned` denies would stay an error. So it keeps its grade, unless the metric has been seen to change.
    """

    def grader_for(unit: Unit) -> Grader | None:
        example = examples.get(unit[:2])
        return None if example is None else Grader(example, grading, writer.recorder.metric_replay(unit))

    changed: dict[Key, Result] = {}
    doubtful: set[Key] = set()
    for stored, fresh in mark_again(writer.run, grader_for, progress, errors_too=False, concurrency=concurrency):
        if isinstance(fresh, ModelChanged):
            raise fresh
        if isinstance(fresh, Refused):
            raise InputError(f"{_AGAIN}, for which {_no_room(writer.recorder)}; no grade was changed")
        if isinstance(fresh, RRSError) and stored.unkept == []:
            where = f"problem {stored.problem_id} of {stored.benchmark}"
            raise InputError(f"{_AGAIN}, and now fails on {where}: {fresh}; no grade was changed") from fresh
        if stored.status != "ok" or (isinstance(fresh, Result) and _same_grades(stored, fresh)):
            continue
        if isinstance(fresh, Result) and stored.unkept == []:
            changed[stored.key] = fresh
        else:
            doubtful.add(stored.key)
    if changed:
        logger.warning(
            "The metric no longer gives %s of the stored answers their grade, so they now have its new one.",
            f"{len(changed):,}",
        )

    def results() -> Iterator[Result]:
        for result in writer.run.results():
            if result.key in doubtful and (changed or is_planned(result)):
                result.fail("today's metric could not grade the stored answer")
                result.grade = METRIC_ERROR
            yield changed.get(result.key, result)

    if changed or doubtful:
        writer.rewrite(results())


def _no_room(recorder: Recorder) -> str:
    if recorder.unpriced:
        return f"no limit of cost can hold, as the price of {recorder.unpriced} is unknown"
    return f"the limit of ${recorder.max_cost:g} is too low"


def _same_grades(one: Result, other: Result) -> bool:
    return one.model_dump(include=_GRADES) == other.model_dump(include=_GRADES)
