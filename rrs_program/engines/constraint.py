"""What a completion may be held to, in no engine's own notation."""

import re
from dataclasses import asdict, dataclass
from typing import Any, Self

SPACE = r"[ \n]{0,4}"
"""May stand around a value. It is bounded, or a model that cannot write what it wants would write spaces for ever."""


@dataclass(frozen=True)
class Slot:
    """A value between two fixed texts. With neither a pattern nor a schema, it is any text.

    A text ends at its close, or where the next slot opens a line: a small model often forgets the close.
    """

    opening: str
    close: str
    pattern: str = ""
    schema: str = ""


@dataclass(frozen=True)
class Constraint:
    """One of the three is given."""

    pattern: str = ""
    """A regular expression for all the text."""
    schema: str = ""
    """A JSON schema for all the text."""
    slots: tuple[Slot, ...] = ()
    """The text is free until the model opens a slot. Then it must fill that one and all after it, in order."""

    def to_json(self) -> dict[str, Any]:
        return {"pattern": self.pattern, "schema": self.schema, "slots": [asdict(slot) for slot in self.slots]}

    @classmethod
    def from_json(cls, given: dict[str, Any]) -> Self:
        slots = tuple(Slot(**slot) for slot in given["slots"])
        return cls(given["pattern"], given["schema"], slots)


def literally(text: str) -> str:
    """As `re.escape`, which also escapes spaces and other characters that grammar compilers want bare."""
    return re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", text).replace("\n", r"\n")
