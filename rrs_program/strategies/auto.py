"""`RRSModule.auto`: draft once, then gather evidence a step at a time, until the answer is settled.

    The task has                       It stops at the draft if   Otherwise it tries, in order
    rules                              they hold                  the moves of `repair.py`
    a verifier                         the verifier passes it     a program, a critique, a retry
    a verifier, and the user's tools   the verifier passes it     a critique, a program, a retry
    a helped critic                    never                      a critique
    answers that can be compared       never                      a program or else a fresh draft, then a fresh draft
    one output, of free text           the picked rules hold      the moves of `repair.py`
    other free text                    it has an answer           a critique

Where a program is among the steps, `program_first.py` may settle the problem before any draft.
A critic is helped by tools, or by being another model. A critique includes its revision. A program needs the sandbox,
and an answer that Python could work out: a number or, with a verifier, a list or a text.

If the draft fails the verifier, the first answer that passes wins; if none does, the best score, or else the draft.
Without a verifier, the draft and each step have a vote, and the steps end once two agree. A tie goes to a revision,
then to a program. A boxed draft also stops thinking once it is sure. `unsure.py` and `evidence.py` do all this.
"""

from typing import Any

from rrs_program.errors import InputError
from rrs_program.rules.book import AUTO
from rrs_program.settings import Evidence, Settings
from rrs_program.tasks import MATHEMATICS, Task
from rrs_program.tasks.formats import Boxed
from rrs_program.tasks.outputs import Number, Structure, Text
from rrs_program.tasks.voting import voted_part

EXIT_AT = 0.999
MIN_CONFIDENCE = 0.99
"""More than a draft alone can reach: a slip in arithmetic looks as sure as any other token."""


def choose(
    task: Task,
    settings: Settings,
    *,
    has_verifier: bool,
    has_same: bool,
    critic_has_help: bool,
    has_own_tools: bool,
    has_rules: bool | None,
) -> dict[str, Any]:
    """Keywords for `RRSModule`. They are plain settings, so a saved module keeps this choice.

    `has_rules` is None if the user has said nothing of rules.
    """
    program = _program_for(task, has_verifier or bool(has_rules))
    first: list[Evidence] = ["program-first"] if program else []
    replaced = {"forks": 1, "rounds": 1, "adaptive": False, "cycle": "full", "strategy": None, "whole_draft": True}
    is_free_text = voted_part(task, settings.vote_on).has_free_text and not has_same
    if has_rules:
        return replaced | {"when": "always", "evidence": first}
    is_one_text = len(task.outputs) == 1 and next(iter(task.outputs.values())).annotation is str
    if has_rules is None and is_free_text and is_one_text and not (has_verifier or critic_has_help):
        return replaced | {"when": "always", "evidence": (), "rules": [AUTO]}

    min_confidence = MIN_CONFIDENCE
    steps: list[Evidence]
    if has_verifier and has_own_tools:  # They may know what no program could work out.
        steps = ["critique", *program, "retry"]
    elif has_verifier:
        steps = [*first, *program, "critique", "retry"]
    elif critic_has_help:
        steps = ["critique"]
    elif is_free_text:
        # No attempt could confirm another, and a second look alone does not pay. So any answer stands.
        steps = ["critique"]
        min_confidence = 0.0
    elif program:
        steps = [*first, *program, "draft"]
    else:
        steps = ["draft", "draft"]
    exit_at = EXIT_AT if isinstance(task.format, Boxed) else None
    return replaced | {"when": "unsure", "min_confidence": min_confidence, "evidence": steps, "exit_at": exit_at}


def refuse_strategy(options: dict[str, Any]) -> None:
    if options.get("strategy"):
        raise InputError("auto chooses the strategy: give either it or your own")


def _program_for(task: Task, has_verifier: bool) -> list[Evidence]:
    """A program can work out a number. It may arrange a list or a text, but only a verifier can tell that it has."""
    output = task.lone_output
    if task.kind == MATHEMATICS.kind or isinstance(output, Number):
        return ["program"]
    if has_verifier and isinstance(output, Structure) and output.is_list:
        return ["program"]
    if has_verifier and isinstance(output, Text) and not output.is_code:
        return ["program-for-data"]
    return []
