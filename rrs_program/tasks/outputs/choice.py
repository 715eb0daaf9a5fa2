"""A `Literal`, an enum or a `bool`."""

import json
from enum import Enum
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from rrs_program.engines.constraint import literally
from rrs_program.tasks.outputs.base import Output, is_a, members_of, spelt, unwrappings


def choices_of(kind: Any) -> dict[str, Any]:
    """All the values of a type, by their spelling. Empty if it has others too, or if two would be spelt alike."""
    values: list[Any] = []
    for member in members_of(kind):
        if member is bool:
            values += [True, False]
        elif get_origin(member) is Literal:
            values += get_args(member)
        elif is_a(member, Enum):
            values += member
        else:
            return {}
    choices = {spelt(value).strip(): value for value in values}
    return choices if len(choices) == len(values) else {}


class Choice(Output):
    def __init__(self, name: str, field: FieldInfo):
        super().__init__(name, field)
        self.choices = choices_of(field.annotation)
        if self.nullable:
            self.choices.setdefault("null", None)
        spellings = list(self.choices)
        self.is_bool = members_of(field.annotation) == [bool]
        if self.is_bool:
            spellings += ["true", "false"]
        self.pattern = "|".join(map(literally, spellings))
        self.schema = json.dumps({"enum": spellings}, ensure_ascii=False)

    @property
    def shape(self) -> str:
        return " or ".join(self.choices) if self.is_bool else "one of " + ", ".join(self.choices)

    def read(self, text: str) -> Any:
        if text.strip() in self.choices:  # A choice may itself be `None`.
            return self.choices[text.strip()]
        return super().read(text)

    def parse(self, text: str) -> Any:
        for layer in unwrappings(text):  # From the outside in, since a choice may itself be `U.S.`.
            if layer in self.choices:
                return self.choices[layer]
            named = [value for spelling, value in self.choices.items() if layer.lower() in _names(spelling, value)]
            if len(named) == 1:
                return named[0]
        raise ValueError(f"Input should be {self.shape}")


def _names(spelling: str, value: Any) -> list[str]:
    names = [spelling]
    if isinstance(value, Enum):
        names.append(value.name)
    if isinstance(value, bool):
        names.append("yes" if value else "no")
    return [name.lower() for name in names]
