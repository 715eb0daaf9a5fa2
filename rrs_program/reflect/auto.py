"""The strategy that `RRSModule.auto` takes for a task, and any strategy in words. docs/auto.md has the measurements."""

from functools import cache
from typing import Any

from rrs_program.answers.programs.testing import require_sandbox
from rrs_program.errors import RRSError
from rrs_program.settings import Evidence, Settings
from rrs_program.tasks import Task
from rrs_program.tasks.formats import Boxed, Fenced
from rrs_program.tasks.voting import voted_part

EXIT_AT = 0.999
MIN_CONFIDENCE = 0.99
"""More than a draft alone can reach: a slip in arithmetic looks as sure as any other token."""
_STEPS: dict[Evidence, str] = {
    "program": "a Python program",
    "critique": "a critique and a revision",
    "draft": "a fresh draft",
    "thinking": "a fresh draft with thinking",
}


def choose(task: Task, settings: Settings, *, verified: bool, compared: bool, helped: bool) -> dict[str, Any]:
    """Options for `RRSModule`.

    Args:
        verified: Whether there is a verifier.
        compared: Whether there is a `same`.
        helped: Whether the critic has tools, or is another model.
    """
    form = task.format
    programs: tuple[Evidence, ...] = ("program",) if not isinstance(form, Fenced) and _has_sandbox() else ()
    steps: tuple[Evidence, ...]
    least = MIN_CONFIDENCE
    if verified:
        steps = ("critique", *programs, "draft") if helped else (*programs, "critique", "draft")
    elif helped:
        steps = ("critique",)
    elif voted_part(task, settings.vote_on).has_free_text and not compared:
        steps, least = ("critique",), 0.0  # No attempt could confirm another, and a second look alone does not pay.
    else:
        steps = (*programs, "draft", "draft")[:2]
    return {
        "when": "unsure",
        "min_confidence": least,
        "evidence": steps,
        "whole_draft": True,
        "exit_at": EXIT_AT if isinstance(form, Boxed) else None,
        "forks": 1,
        "rounds": 1,
        "adaptive": False,
        "cycle": "full",
    }


def in_words(settings: Settings, verified: bool) -> str:
    draft = "Draft" if settings.race == 1 else f"Race {settings.race} drafts"
    draft += " with the whole budget" if settings.whole_draft else ""
    draft += f", ending any thinking at a probe of {settings.exit_at:g}" if settings.exit_at else ""
    gate = "Then"
    if settings.when == "unsure" and verified:
        gate = "If the draft fails its verifier"
    elif settings.when == "unsure":
        least = settings.min_confidence
        gate = f"Below a confidence of {least:g}" if least else "If the draft has no answer"
    steps = ", then ".join(_STEPS[step] for step in settings.evidence)
    until = "an answer passes" if verified else "the answer is settled"
    then = f"try {steps}" + f", until {until}" * (len(settings.evidence) > 1) if steps else "criticise and revise"
    return f"{draft}. {gate}, {then}."


@cache
def _has_sandbox() -> bool:
    try:
        require_sandbox()
    except (RRSError, ImportError):  # Windows lacks the modules.
        return False
    return True
