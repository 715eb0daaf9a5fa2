"""An answer as a trace, written once it is complete: a span for each move, which holds only its text."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rrs_program.transcript import BREAK, Step, total_cost
from rrs_program.writing.moves import Move

_COST = "rrs.cost"
_SOURCE = "rrs"


@dataclass(frozen=True)
class Assessment:
    name: str
    value: bool | float | str
    rationale: str = ""
    is_gold: bool = False


@dataclass(frozen=True)
class Trace:
    name: str
    question: str
    answer: str
    moves: Sequence[Move]
    seconds: float = 0.0
    seconds_of: Mapping[str, float] = field(default_factory=dict)
    """By a request's key."""
    about: Mapping[str, Any] = field(default_factory=dict)
    """Further outputs, such as why the answer won."""
    tags: Mapping[str, str] = field(default_factory=dict)
    assessments: Sequence[Assessment] = ()
    error: str | None = None


def write(trace: Trace, experiment: str, run_id: str) -> None:
    """Into MLflow's queue, for the store that is set globally."""
    import mlflow
    from mlflow.entities import SpanStatus
    from mlflow.tracing.constant import TraceMetadataKey
    from mlflow.tracing.provider import with_active_span

    end = time.time_ns()
    start = end - int(trace.seconds * 1e9)
    cost = total_cost(step.cost for move in trace.moves for step in move.steps) if trace.moves else None
    root = mlflow.start_span_no_context(
        trace.name,
        "CHAIN",
        inputs={"problem": trace.question},
        tags={**trace.tags, _COST: "unknown" if cost is None else f"{cost:.9f}"},
        metadata={TraceMetadataKey.SOURCE_RUN: run_id},
        experiment_id=experiment,
        start_time_ns=start,
    )
    clock = start
    for move in trace.moves:
        span = mlflow.start_span_no_context(
            move.title, "LLM", root, {"cue": _clean(move.steps[0].cue)}, _attributes(move.steps), start_time_ns=clock
        )
        seconds = sum(trace.seconds_of.get(step.key, 0.0) for step in move.steps)
        clock = max(clock, min(end, clock + int(seconds * 1e9))) + 1000  # MLflow orders spans by their start.
        span.end({"text": _clean(move.text)} | ({"output": move.output} if move.output else {}), end_time_ns=clock)
    with with_active_span(root):
        mlflow.update_current_trace(request_preview=trace.question[-1000:], response_preview=trace.answer[:1000])
        assess(root.trace_id, trace.assessments)
    status = SpanStatus("ERROR", trace.error) if trace.error else "OK"
    root.end({"answer": trace.answer, **trace.about}, status=status, end_time_ns=max(end, clock))


def assess(trace_id: str, assessments: Iterable[Assessment]) -> None:
    import mlflow
    from mlflow.entities import AssessmentSource

    source = AssessmentSource("CODE", _SOURCE)
    for each in assessments:
        name = each.name.replace(".", "")[:250]  # MLflow reads a dot in a filter as a path.
        if each.is_gold:
            mlflow.log_expectation(trace_id=trace_id, name=name, value=each.value, source=source)
        else:
            rationale = each.rationale or None
            mlflow.log_feedback(trace_id=trace_id, name=name, value=each.value, rationale=rationale, source=source)


def is_assessed_by_others(info: Any) -> bool:
    return any(assessment.source.source_id != _SOURCE for assessment in info.assessments)


def rewrite_grades(info: Any, trace: Trace) -> None:
    """Of a trace that is stored. What people have added to it stays."""
    import mlflow

    for assessment in info.assessments:
        if assessment.source.source_id == _SOURCE:
            mlflow.delete_assessment(info.trace_id, assessment.assessment_id)
    assess(info.trace_id, trace.assessments)
    for name, value in trace.tags.items():
        mlflow.set_trace_tag(info.trace_id, name, value)


def _attributes(steps: Sequence[Step]) -> dict[str, Any]:
    from mlflow.tracing.constant import CostKey, SpanAttributeKey, TokenUsageKey

    read = sum(step.prompt_tokens for step in steps)
    written = sum(step.completion_tokens for step in steps)
    usage = {
        TokenUsageKey.INPUT_TOKENS: read,
        TokenUsageKey.OUTPUT_TOKENS: written,
        TokenUsageKey.TOTAL_TOKENS: read + written,
        TokenUsageKey.CACHE_READ_INPUT_TOKENS: sum(step.cached_tokens or 0 for step in steps),
    }
    attributes = {SpanAttributeKey.CHAT_USAGE: usage, "model": steps[0].model, "ended": steps[-1].finish_reason}
    if (cost := total_cost(step.cost for step in steps)) is not None:
        attributes[SpanAttributeKey.LLM_COST] = {CostKey.TOTAL_COST: cost}
    return attributes


def _clean(text: str) -> str:
    return text.replace(BREAK, "").strip()
