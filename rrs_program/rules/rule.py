"""A rule of the library: how it finds a break, and what it knows about mending one."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any

import dspy
from pydantic import StringConstraints

from rrs_program.errors import InputError
from rrs_program.rules.spelling import Spelt
from rrs_program.tasks import Check, Values
from rrs_program.tasks.paths import leaves_in, parts_at
from rrs_program.transcript import as_text

Phrase = Annotated[str, StringConstraints(pattern=r"\S")]
_MOST_FAULTS = 5


@dataclass(frozen=True, eq=False, repr=False)
class Rule(Spelt):
    demand: str
    """What it asks of a model, as a sentence."""
    fault: Callable[[Any, Values], str]
    """Given a text and the inputs, what is wrong with the text. Empty if nothing is."""
    on: str | None
    of_text: bool = True
    """Otherwise it is given each value as it is, and by default those of all outputs."""
    reads: tuple[str, ...] = ()
    """The inputs that it needs."""
    barred: re.Pattern[str] | None = None
    """What the text may not hold. A rewind goes back to its first match."""
    opening: str = ""
    """The first words of a sentence, which the model has to go on from."""
    edit: Callable[[str], str] | None = None
    """Mends a text with no model, where that is safe."""
    edit_order: int = 0

    def __call__(self, inputs: Values, prediction: dspy.Prediction) -> Check:
        values = {name: value for name, value in prediction.items() if name != "reflection"}
        return self.check(inputs, values, self.on or self._only_text(values))

    def check(self, inputs: Values, values: Values, on: str) -> Check:
        faults = self.faults(inputs, values, on)
        if not faults:
            return Check(True)
        sentences = list(faults.values())
        if len(values) > 1 or list(faults) != [on]:
            sentences = [f"`{path}`: {fault}" for path, fault in faults.items()]
        feedback = " ".join([*sentences[:_MOST_FAULTS], self.demand])
        return Check(False, feedback, at=tuple(faults))

    def faults(self, inputs: Values, values: Values, on: str) -> dict[str, str]:
        """By path."""
        found = {path: self.fault(value, inputs) for path, value in self._subjects(values, on)}
        return {path: fault for path, fault in found.items() if fault}

    def _subjects(self, values: Values, on: str) -> Iterator[tuple[str, Any]]:
        """An optional value that is null breaks no rule."""
        for outer, part in (parts_at(values, on) if on else values).items():
            is_text = isinstance(part, dspy.Code | dspy.Reasoning)
            for path, leaf in [(outer, as_text(part))] if is_text else leaves_in(part, outer):
                if leaf is not None:
                    yield path, as_text(leaf) if self.of_text else leaf

    def _only_text(self, values: Values) -> str:
        if not self.of_text:
            return ""
        texts = [name for name, value in values.items() if isinstance(value, str | dspy.Code)]
        return self.choose_output(list(values), texts)

    def choose_output(self, outputs: list[str], texts: list[str]) -> str:
        """For a rule that was given no `on`."""
        for names in (outputs, texts, [name for name in texts if name != "reasoning"]):
            if len(names) == 1:
                return names[0]
        raise InputError(f"say which output {self.spelling:.80} is about, with on=: one of {', '.join(outputs)}")
