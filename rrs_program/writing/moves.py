"""A result's steps as a reader takes them in: requests that carry on one phase are one move, with a name."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from rrs_program.transcript import Step, title

Place = tuple[int, int]
"""A round and a fork."""
PROGRAM_OPENS = "```python\n"
_ABOUT = {
    "program": "It is written without sight of any draft, and run in the sandbox.",
    "repair": "The model is told what failed, and is not shown the answer that failed.",
    "rewind": "The text is cut where it broke a rule, and goes on from there.",
    "probe": "The model judges a statement, in one token.",
    "pick": "The model names the library's rules that the request states.",
}
_IN_A_NOTE = re.compile(r"(?:round (\d+): )?(?:fork (\d+): )?")


@dataclass(frozen=True)
class Move:
    title: str
    about: str
    """What such a move is, unless its title says so."""
    steps: list[Step]
    output: str = ""
    """A program's."""

    @property
    def text(self) -> str:
        """With the words that RRS put between its requests, and a program in its fence."""
        first, *rest = self.steps
        return fenced(first) + "".join(step.cue + step.text for step in rest)


def fenced(step: Step) -> str:
    """RRS opens a program's fence for the model, and stops it at the closing one."""
    if step.phase == "program" and step.cue.endswith(PROGRAM_OPENS):
        return f"{PROGRAM_OPENS}{step.text}\n```"
    return step.text


class Titles:
    """Moves of one kind are numbered in their order. A fork's own number means nothing to a reader."""

    def __init__(self, steps: Iterable[Step]):
        self._places: dict[str, list[Place]] = {}
        self._phases: dict[Place, list[str]] = {}
        for phase, place in dict.fromkeys((step.phase, (step.round, step.fork)) for step in map(_renamed, steps)):
            self._places.setdefault(phase, []).append(place)
            self._phases.setdefault(place, []).append(phase)

    def of(self, phase: str, place: Place) -> str:
        places = self._places.get(phase, [])
        if phase in ("critique", "revise") and place in places:
            beside = self._beside(phase, place)
            number = f" {beside.index(place) + 1} of {len(beside)}" if len(beside) > 1 else ""
            return title(phase) + number + (f", round {place[0] + 1}" if place[0] else "")
        if place not in places or len(places) == 1 or phase in ("probe", "call"):
            return title(phase)
        return f"{title(phase)} {places.index(place) + 1}"

    def about(self, phase: str, place: Place) -> str:
        if phase == "initial" and place != (0, 0):
            return "A fresh attempt, which has not seen the others."
        if phase == "critique" and len(self._beside(phase, place)) > 1:
            return "One of several that are written side by side. None sees another."
        return _ABOUT.get(phase, "")

    def in_note(self, note: str) -> str:
        """With the name of its move in the place of a round and a fork."""
        numbers = _IN_A_NOTE.match(note)
        if not numbers or not numbers[0]:
            return note
        place = int(numbers[1] or 1) - 1, int(numbers[2] or 1) - 1
        phases = [phase for phase in self._phases.get(place, ()) if phase != "probe"]
        return f"{self.of(phases[-1], place)}: {note[numbers.end() :]}" if phases else note

    def _beside(self, phase: str, place: Place) -> list[Place]:
        return [other for other in self._places.get(phase, ()) if other[0] == place[0]]


def moves_of(steps: Sequence[Step], outputs: Mapping[Place, str] | None = None, *, program: bool = False) -> list[Move]:
    """A forced answer is a move of its own. `program` says that the steps are those of a user's whole program."""
    groups: list[list[Step]] = []
    for step in steps:
        if not groups or not _carries_on(groups[-1][-1], step, program):
            groups.append([_renamed(step)])
        else:
            groups[-1].append(step)
    titles = Titles(group[0] for group in groups)
    moves = []
    for group in groups:
        first = group[0]
        place = first.round, first.fork
        name = titles.of(first.phase, place)
        if first.forced:
            moves.append(Move(f"{name}, forced", "", group))
        else:
            output = (outputs or {}).get(place, "") if first.phase == "program" else ""
            moves.append(Move(name, titles.about(first.phase, place), group, output))
    return moves


def _renamed(step: Step) -> Step:
    """Format 2 stored a program as a critique."""
    is_program = step.phase == "critique" and step.cue.endswith(PROGRAM_OPENS) and not step.forced
    return replace(step, phase="program") if is_program else step


def _carries_on(before: Step, step: Step, program: bool) -> bool:
    if (step.round, step.fork, step.forced) != (before.round, before.fork, before.forced):
        return False
    if step.phase in ("call", "probe") or before.phase not in (step.phase, _renamed(step).phase):
        return (before.phase, step.phase) == ("program", "critique") and step.cue.lstrip().startswith("[OUTPUT]")
    # In a whole program, one module's draft may follow another's. Then it reuses none of that one's tokens.
    return not program or step.reusable_tokens == before.prompt_tokens + before.completion_tokens - 1
