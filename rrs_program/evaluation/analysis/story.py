"""How a result came to its answer, from what the run folder has of it."""

import re

from rrs_program.evaluation.runs import Result, Run
from rrs_program.evaluation.runs.records import Attempt
from rrs_program.writing.moves import Move, Place, Titles, moves_of

_PHASES = {"draft": "initial", "revision": "revise"}
_PRINTED = re.compile(r"(?s)(?:round (\d+): )?(?:fork (\d+): )?the program printed (?![\d,]+ characters)(.*)")


def moves_in(run: Run, result: Result) -> list[Move]:
    return moves_of(run.steps(result), _outputs(result), program=result.arm in run.info.programs)


def title_of(attempt: Attempt, titles: Titles) -> str:
    if attempt.kind == "edit":
        return "Edit, with no model"
    return titles.of(_PHASES.get(attempt.kind, attempt.kind), (attempt.round, attempt.fork))


def notes_of(result: Result, titles: Titles) -> list[str]:
    """Without those that a program's move shows."""
    return [titles.in_note(note) for note in result.notes if not _PRINTED.match(note)]


def _outputs(result: Result) -> dict[Place, str]:
    """Of its programs. An older run has them only in its notes. Those of several calls cannot be told apart."""
    printed = filter(None, map(_PRINTED.match, result.notes))
    outputs = {(int(note[1] or 1) - 1, int(note[2] or 1) - 1): note[3] for note in printed}
    if len(result.stories) == 1:
        outputs |= {(each.round, each.fork): each.output for each in result.stories[0].attempts if each.output}
    return outputs
