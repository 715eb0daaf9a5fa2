"""What a format must do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from pydantic import ValidationError

from rrs_program.engines.constraint import Constraint, Slot
from rrs_program.tasks.outputs import Output, spelt
from rrs_program.transcript import excerpt

Values = dict[str, Any]
INVALID = (ValueError, TypeError, RecursionError)
"""What reading a bad value raises."""
_MOST_ERRORS = 10


class Place(NamedTuple):
    """Where an output stands in an answer."""

    output: Output
    opening: str
    close: str

    @property
    def slot(self) -> Slot:
        if self.output.pattern:
            return Slot(self.opening, self.close, pattern=self.output.pattern)
        return Slot(self.opening, self.close, schema=self.output.schema)


class Span(NamedTuple):
    """Where an output's text stands in a reply."""

    start: int
    end: int
    is_closed: bool


class Format(ABC):
    noun = "answer"
    request: str
    """Asks for the answer."""
    lead: str
    """Starts the answer for a model that has not given one."""
    stop: tuple[str, ...] = ()
    """Ends a forced answer."""
    close = ""
    """Completes a forced answer that the model ended without closing."""
    reserve: int
    """The tokens to keep back for a forced answer."""
    may_be_long = False
    """Whether a forced answer may take more than its reserve, where more is left."""
    constraint: Constraint | None = None
    """What all of a forced answer must be, where the engine can see to that."""
    places: Sequence[Place] = ()
    """For an answer that RRS can write output by output. `lead` ends on the first opening."""
    suffers_from_rewriting = False
    """Whether a revision of a sound draft is apt to change its answer, as it does a label or a text."""
    verdict_request = 'End with the line "Verdict: correct" if the answer stands, or "Verdict: incorrect" if not.'
    """Asks a critic whether the answer stands."""
    is_typed = False
    """Whether the answer that a model gives by itself is held to its types."""
    bare: "Format | None" = None
    """For a draft that needs no reasoning: a format in which the whole reply is the answer."""

    @abstractmethod
    def read(self, reply: str, cut_off: bool = False) -> Values | None:
        """The outputs, typed; None if the reply does not give them."""

    def errors(self, reply: str) -> list[str]:
        """Why the outputs that the reply gives fail validation, a sentence each."""
        return []

    def sound_parts(self, reply: str) -> dict[str, str]:
        """The texts of those outputs that the reply gives and that can be read."""
        return {}

    def unfinished(self, reply: str) -> str | None:
        """The answer so far, if the reply ends in the middle of it."""
        return None

    def span(self, reply: str, name: str) -> Span | None:
        """Of a text output, as far as it has been written. None if it has not begun, or cannot be told."""
        return None

    def ends_of(self, name: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """What ends a text output: its own close, and the openings of the others."""
        closes = tuple(place.close for place in self.places if place.output.name == name)
        return closes, tuple(f"\n{place.opening}" for place in self.places if place.output.name != name)

    @property
    def slots(self) -> tuple[Slot, ...]:
        """The grammar for an answer that a model gives by itself. Empty if it is free."""
        return tuple(place.slot for place in self.places) if self.is_typed else ()

    def untyped(self, reply: str) -> Values:
        """The outputs that the reply gives as JSON, whether or not they are valid."""
        return {}

    @property
    def legend(self) -> str:
        """What the outputs are, for a draft's system message."""
        return ""

    @property
    def request_after_legend(self) -> str:
        return self.request

    @property
    def reminder(self) -> str:
        """Asks for the answer again, after `request`."""
        return self.request

    @property
    def reminder_after_verdict(self) -> str:
        """As `reminder`, once a critic has called the answer incorrect."""
        return self.reminder

    @property
    def brief_lead(self) -> str:
        """`lead`, for a model that has few tokens left."""
        return self.lead

    @property
    def open_lead(self) -> str:
        """`lead` without a last brace. Tokenizers join `{-` into one token, so after `{` a model avoids the minus."""
        return self.lead.removesuffix("{")

    @property
    def demand(self) -> str:
        """Takes the place of `lead` where the model's reply cannot be started for it."""
        return self.request

    def write(self, values: Values) -> str:
        """Some or all of the outputs as the model should give them, for demonstrations."""
        raise NotImplementedError


def errors_in(output: Output, text: str) -> list[str]:
    try:
        output.read(text)
    except ValidationError as error:
        sentences = []
        for part in error.errors()[:_MOST_ERRORS]:
            path = ".".join(map(str, (output.name, *part["loc"])))
            sentences.append(_sentence(path, part["msg"], part["input"] if part["loc"] else text))
        return sentences
    except INVALID as error:
        return [_sentence(output.name, str(error), text)]
    return []


def _sentence(path: str, cause: str, given: Any) -> str:
    return f"`{path}`: {cause.rstrip('.')} (given: {excerpt(spelt(given).strip(), 200)})."
