"""A trace for each result, on its method's run. They are made from the run folder, so they never slow the run."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from rrs_program.evaluation.analysis.story import moves_in
from rrs_program.evaluation.dashboard.results import Results
from rrs_program.evaluation.runs import Result
from rrs_program.evaluation.runs.digests import digest
from rrs_program.evaluation.runs.records import CheckRecord
from rrs_program.integrations.tracking import Assessment, Trace, Tracker
from rrs_program.progress import ProgressBar

_RESULT, _GRADES = "rrs.result", "rrs.grades"


def record_traces(
    results: Results, tracker: Tracker, children: Mapping[tuple[str, str], str | None], progress: bool
) -> None:
    """Only what is missing or has changed is written."""
    stored = tracker.traces_by(_RESULT, filter(None, children.values())) or {}
    total = sum(row.scored + row.errors for row in results.summary.rows if row.benchmark is not None)
    with tracker.writing_traces(), ProgressBar(progress) as bar:
        for result in bar.track(results.run.results(), total, description="Tracing"):
            if not tracker.enabled:
                return
            trace = _graded(result, results)
            known = stored.get(trace.tags[_RESULT])
            if known and known.tags.get(_GRADES) == trace.tags[_GRADES]:
                continue
            if known and known.tags.get("grade") != "error":
                tracker.regrade_trace(known, trace)
                continue
            if known:
                tracker.retire_trace(known, {"grade": "retried", _RESULT: "none"})
            tracker.trace(_with_moves(trace, result, results), children[result.benchmark, result.arm])


def _graded(result: Result, results: Results) -> Trace:
    assessments = list(_assessments(result, results))
    tags = {
        "method": result.arm,
        "model": str(results.run.info.settings.get("model")),
        "benchmark": result.benchmark,
        "problem_id": result.problem_id,
        "sample": str(result.sample),
        "grade": results.grade(result),
        "change": results.change(result),
        _RESULT: digest(result.key),
    }
    tags[_GRADES] = digest([tags, assessments, result.error])
    about = {"why": result.stopped, "confidence": result.confidence, "draft": result.initial_answer}
    return Trace(
        name=result.arm,
        question=results.question(result),
        answer=result.answer or "",
        moves=(),
        seconds=result.seconds or 0.0,
        about={name: value for name, value in about.items() if value not in (None, "")},
        tags=tags,
        assessments=assessments,
        error=result.error,
    )


def _with_moves(trace: Trace, result: Result, results: Results) -> Trace:
    requests = results.run.requests(result.key[:3])
    seconds = {key: request.seconds or 0.0 for key, request in requests.items()}
    return replace(trace, moves=moves_in(results.run, result), seconds_of=seconds)


def _assessments(result: Result, results: Results) -> Iterator[Assessment]:
    if gold := results.gold(result):
        yield Assessment("gold", gold, is_gold=True)
    if result.value is None:
        return
    if results.summary.scores:
        yield Assessment("score", result.value, result.feedback)
    else:
        yield Assessment("correct", bool(result.correct), result.feedback)
    for name, score in list(result.scores.items())[1:]:
        yield Assessment(f"metric: {name}", score)
    for name, check in result.checks.items():
        if check.final is not None:
            yield Assessment(f"rule: {name}", check.final, _feedback(check))


def _feedback(check: CheckRecord) -> str:
    is_the_drafts = check.feedback and check.final and check.draft is False
    return f"The draft broke it: {check.feedback}" if is_the_drafts else check.feedback
