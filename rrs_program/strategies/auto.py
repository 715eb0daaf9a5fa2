"""What `RRSModule.auto` chooses: draft once, and on doubt gather evidence. docs/auto.md has the reasons."""

from typing import Any

from rrs_program.settings import Evidence, Settings
from rrs_program.tasks import MATHEMATICS, Task
from rrs_program.tasks.formats import Boxed
from rrs_program.tasks.outputs import Number, Structure, Text
from rrs_program.tasks.voting import voted_part

EXIT_AT = 0.999
MIN_CONFIDENCE = 0.99
"""More than a draft alone can reach: a slip in arithmetic looks as sure as any other token."""


def choose(task: Task, settings: Settings, *, verified: bool, compared: bool, helped: bool) -> dict[str, Any]:
    """Keywords for `RRSModule`. They are plain settings, so a saved module keeps this choice.

    There may be a verifier (`verified`), a `same` (`compared`), and tools or another model for the critic (`helped`).
    """
    program = _program_for(task, verified)
    min_confidence = MIN_CONFIDENCE
    steps: list[Evidence]
    if verified and helped:
        steps = ["critique", *program, "draft"]
    elif verified:
        steps = [*program, "critique", "draft"]
    elif helped:
        steps = ["critique"]
    elif voted_part(task, settings.vote_on).has_free_text and not compared:
        # No attempt could confirm another, and a second look alone does not pay. So any answer stands.
        steps = ["critique"]
        min_confidence = 0.0
    elif program:
        steps = [*program, "draft"]
    else:
        steps = ["draft", "draft"]
    exit_at = EXIT_AT if isinstance(task.format, Boxed) else None
    chosen = {"when": "unsure", "min_confidence": min_confidence, "evidence": steps}
    drafting = {"whole_draft": True, "exit_at": exit_at}
    replaced = {"forks": 1, "rounds": 1, "adaptive": False, "cycle": "full", "strategy": None}
    return chosen | drafting | replaced


def _program_for(task: Task, verified: bool) -> list[Evidence]:
    """A program can work out a number. It may arrange a list or a text, but only a verifier can tell that it has."""
    output = task.lone_output
    if task.kind == MATHEMATICS.kind or isinstance(output, Number):
        return ["program"]
    if verified and isinstance(output, Structure) and output.is_list:
        return ["program"]
    if verified and isinstance(output, Text) and not output.is_code:
        return ["program-for-data"]
    return []
