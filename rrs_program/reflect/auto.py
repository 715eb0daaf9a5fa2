"""The strategy that `RRSModule.auto` takes for a task, and any strategy in words. docs/auto.md has the measurements."""

from typing import Any

from rrs_program.answers.programs.interpreter import why_unavailable
from rrs_program.reflect.printed import lone_output
from rrs_program.settings import PROGRAMS, Evidence, Settings
from rrs_program.tasks import MATHEMATICS, Task
from rrs_program.tasks.formats import Boxed
from rrs_program.tasks.outputs import Number, Structure, Text
from rrs_program.tasks.voting import voted_part

EXIT_AT = 0.999
MIN_CONFIDENCE = 0.99
"""More than a draft alone can reach: a slip in arithmetic looks as sure as any other token."""
_STEPS: dict[Evidence, str] = {
    "program": "a Python program",
    "program-for-data": "a Python program if the answer is data and not prose",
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
    programs = _programs(task, verified)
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
        "exit_at": EXIT_AT if isinstance(task.format, Boxed) else None,
        "forks": 1,
        "rounds": 1,
        "adaptive": False,
        "cycle": "full",
    }


def _programs(task: Task, verified: bool) -> tuple[Evidence, ...]:
    """A program can work out a number. It may arrange a list or a text, but only a verifier can tell that it has."""
    output = lone_output(task)
    if task.kind == MATHEMATICS.kind or isinstance(output, Number):
        return ("program",)
    if verified and isinstance(output, Structure) and output.is_list:
        return ("program",)
    if verified and isinstance(output, Text) and not output.is_code:
        return ("program-for-data",)
    return ()


def in_words(settings: Settings, verified: bool) -> str:
    draft = "Draft" if settings.race == 1 else f"Race {settings.race} drafts"
    draft += " with the whole budget" if settings.drafts_whole else ""
    draft += f", ending any thinking at a probe of {settings.exit_at:g}" if settings.exit_at else ""
    gate = "Then"
    if settings.when == "unsure" and verified:
        gate = "If the draft fails its verifier"
    elif settings.when == "unsure":
        least = settings.min_confidence
        gate = f"Below a confidence of {least:g}" if least else "If the draft has no answer"
    then = "criticise and revise"
    if settings.evidence:
        then = "try " + ", then ".join(_STEPS[step] for step in settings.evidence)
    if len(settings.evidence) > 1:
        then += ", until an answer passes" if verified else ", until the answer is settled"
    plan = f"{draft}. {gate}, {then}."
    if PROGRAMS.intersection(settings.evidence) and why_unavailable():
        plan += f" No program runs here: {why_unavailable()}."
    return plan
