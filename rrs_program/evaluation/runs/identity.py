"""What makes a run the experiment that it is, and what it keeps from the day that it began."""

from datetime import datetime, timedelta
from typing import Any

import dspy

from rrs_program.engines.bridge import engine_of
from rrs_program.engines.template import TEMPLATE_ARGS
from rrs_program.evaluation.runs.jsonl import read_lines
from rrs_program.evaluation.runs.records import Request
from rrs_program.evaluation.runs.store import Run
from rrs_program.settings import Settings
from rrs_program.writing.pen import sampling_of

SINCE_FORMAT_2 = ("system", "template_args", "precision")
_DAYS = 3660  # How far back the date of a run is looked for.


def describe(lm: dspy.BaseLM, settings: Settings, seed: int | None) -> dict[str, Any]:
    """What makes a draft the draft that it is. The server's address is not part of that."""
    engine, sampling = engine_of(lm), sampling_of(lm.kwargs)
    # The context is part of the experiment only where it can cut a path short.
    context = engine.context if engine and engine.context and engine.context < settings.budget + 4096 else None
    return {
        "model": engine.model if engine else lm.model,
        "engine": (engine.name + ("" if engine.template else "-chat")) if engine else "dspy.LM",
        "precision": engine and engine.precision,
        "template_args": _sent_args(lm) | (engine.template_args if engine else {}) or None,
        "system": settings.system,
        "budget": settings.budget,
        "draft_share": settings.shares[0],
        "context": context,
        "seed": seed,
        "temperature": sampling.pop("temperature", None),
        "top_p": sampling.pop("top_p", None),
        "other_sampling": sampling,
    }


def stored_settings(run: Run, lm: dspy.BaseLM) -> dict[str, Any]:
    """A run's settings, with those that format 1 did not record as they would have been for this LM."""
    engine = engine_of(lm)
    unrecorded = {
        "system": None,
        "template_args": _sent_args(lm) or None,
        "precision": engine and engine.default_precision,
    }
    return unrecorded | run.info.settings


def _sent_args(lm: dspy.BaseLM) -> dict[str, Any]:
    """The template arguments that the LM itself sends to a chat endpoint."""
    return lm.kwargs.get(TEMPLATE_ARGS) or (lm.kwargs.get("extra_body") or {}).get(TEMPLATE_ARGS) or {}


def date_of(run: Run, lm: dspy.BaseLM) -> datetime:
    """The time that the run's prompts tell the model. Format 1 did not record it, but its first prompt shows it."""
    if run.info.date:
        return run.info.date
    now, engine = datetime.now().replace(microsecond=0), engine_of(lm)
    formats = engine.template.date_formats if engine and engine.template else []
    prompt = next((request.cue for _, request in read_lines(run.transcripts_path, Request)), "")
    days = (now - timedelta(days=back) for back in range(-1, _DAYS if formats and prompt else -1))
    found = [(prompt.find(day.strftime(form)), day) for day in days for form in formats]
    # The template's own date comes before any in the problem.
    return min((match for match in found if match[0] >= 0), default=(0, now))[1]
