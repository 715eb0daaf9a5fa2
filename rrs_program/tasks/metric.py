"""Call a DSPy metric, which may return anything, raise, or never return."""

import asyncio
import inspect
import math
from collections.abc import Callable, Mapping
from concurrent.futures import wait
from typing import Any

import dspy

from rrs_program import background
from rrs_program.errors import InputError, RRSError

Metric = Callable[..., Any]
"""`metric(example, prediction, trace=None)` gives a bool, a number, or a `score` with `feedback`."""


class MetricError(RRSError):
    """The answer has no grade yet. It is not a wrong one."""


def with_two_arguments(metric: Metric) -> Metric:
    """A metric for GEPA has three more parameters, perhaps without defaults. They are None outside an optimiser."""
    if not callable(metric):
        raise InputError(f"the metric must be a function of an example and a prediction, not {metric!r}")
    parameters = inspect.signature(metric).parameters.values()
    required = sum(p.default is p.empty and p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) for p in parameters)
    rest = [None] * max(0, required - 2)
    try:
        inspect.signature(metric).bind(None, None, *rest)
    except TypeError:
        raise InputError("the metric must take an example and a prediction: metric(example, prediction)") from None
    return lambda example, prediction: metric(example, prediction, *rest)


def named_metrics(metric: Metric | None, metrics: Mapping[str, Metric] | None) -> tuple[tuple[str, Metric], ...]:
    """`metrics` as a user gives it, checked."""
    if metrics is None:
        return ()
    if metric is not None:
        raise InputError("give either `metric` or `metrics`: the first of `metrics` decides the verdict")
    if not isinstance(metrics, Mapping) or not metrics or not all(isinstance(name, str) for name in metrics):
        raise InputError(f'`metrics` maps names to metrics, as {{"correct": same_answer}}, not {metrics!r:.80}')
    for each in metrics.values():
        with_two_arguments(each)
    return tuple(metrics.items())


def measure(metric: Metric, example: dspy.Example, prediction: dspy.Prediction, timeout: float) -> tuple[float, str]:
    """The score and the feedback."""

    def call() -> Any:
        result = metric(example, prediction)
        return asyncio.run(result) if inspect.iscoroutine(result) else result

    outcome = background.abandonable(call)
    if not wait([outcome], timeout).done:
        raise MetricError(f"the metric was still running after {timeout:g} s")
    if error := outcome.exception():
        raise MetricError(f"the metric raised {type(error).__name__}: {error}") from error
    return _read(outcome.result())


def _read(result: Any) -> tuple[float, str]:
    score, feedback = result, None
    if isinstance(result, Mapping | dspy.Example):
        score, feedback = result.get("score"), result.get("feedback")
    elif isinstance(result, tuple) and len(result) == 2:
        score, feedback = result
    elif hasattr(result, "feedback"):  # Such as a `Check`, so that one function can be verifier and metric.
        score, feedback = getattr(result, "score", None), result.feedback
        score = getattr(result, "passed", None) if score is None else score
    try:
        if not isinstance(score, str) and math.isfinite(number := float(score)):
            return number, str(feedback or "")
    except (TypeError, ValueError, OverflowError):
        pass
    raise MetricError(f"the metric returned {repr(result)[:100]}, not a bool, a number, or a score with feedback")
