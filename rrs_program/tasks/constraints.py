"""A signature's outputs as constraints on a forced answer, one for each field."""

import json
from dataclasses import dataclass
from enum import Enum
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import dspy
from pydantic import BaseModel, TypeAdapter
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from rrs_program.engines.base import Constraint, literally
from rrs_program.tasks.formats import Boxed, Format, Tagged

_NUMBERS: dict[Any, str] = {int: r"-?[0-9]+", float: r"-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?"}


@dataclass(frozen=True)
class ForcedField:
    """One output of an answer that is forced field by field."""

    name: str
    opening: str
    """What RRS writes before it. The first field's is the format's lead."""
    close: str
    stop: tuple[str, ...]
    constraint: Constraint | None
    is_prose: bool = False
    """Whether its beginning is still of use if it is cut off."""

    @property
    def reserve(self) -> int:
        """The tokens that the fields before it should leave."""
        return 8 if self.constraint and not self.constraint.schema else 64

    def rest(self, text: str, cut_off: bool) -> str | None:
        """What `text` lacks to be the whole field, closed. None if it was cut off before its value was settled."""
        if text.rstrip().endswith(self.close):
            return ""
        if not cut_off:
            return self.close
        choices, start = self.constraint.choices if self.constraint else (), text.lstrip()
        if start and len(fitting := [choice for choice in choices if choice.startswith(start)]) == 1:
            return fitting[0][len(start) :]
        # A lone `<` may be part of a text, but not of a number or after a choice.
        for size in range(1 if self.constraint and self.constraint.regex else 2, len(self.close)):
            if text.endswith(self.close[:size]):
                return self.close[size:]
        return self.close if self.constraint and self.constraint.schema and _is_whole_json(start) else None


def forced_fields(form: Format) -> list[ForcedField]:
    """Empty unless an output holds a `Literal`, an enum or a Pydantic model: any other answer is forced in one go."""
    outputs = {form.name: form.field} if isinstance(form, Boxed) else form.outputs if isinstance(form, Tagged) else {}
    if not any(_is_structured(field.annotation) for field in outputs.values()):
        return []
    fields: list[ForcedField] = []
    for name, field in outputs.items():
        close, stop = (form.close, form.stop) if isinstance(form, Boxed) else (f"</{name}>", (f"</{name}>",))
        opening = f"\n<{name}>" if fields else ""
        is_prose = field.annotation in (str, str | None, dspy.Reasoning)
        fields.append(ForcedField(name, opening, close, stop, _constraint(field, close), is_prose))
    return fields


def _constraint(field: FieldInfo, close: str) -> Constraint | None:
    """Choices and numbers include their closing, or a model could not prefer `1` to `10`: it expects no end there."""
    kind: Any = field.annotation
    members = _members(kind)
    if kind is bool:
        return Constraint(choices=(f"True{close}", f"False{close}"))
    if kind in (int, float):
        return Constraint(pattern=_NUMBERS[kind] + literally(close))
    if all(_values(member) for member in members):
        values = [to_jsonable_python(value, fallback=str) for member in members for value in _values(member)]
        # As the format's request spells them: a plain list of choices bare, and a union as JSON.
        bare = len(members) == 1
        spelt = (
            str(v) if bare and not isinstance(v, list | dict) else json.dumps(v, ensure_ascii=False) for v in values
        )
        return Constraint(choices=tuple(dict.fromkeys(text + close for text in spelt)))
    if any(member is Any or _is_a(member, str, dspy.Type) for member in members if not _values(member)):
        return None
    return Constraint(schema=json.dumps(TypeAdapter(field.rebuild_annotation()).json_schema(), ensure_ascii=False))


def _is_structured(kind: Any) -> bool:
    if get_origin(kind) is Literal or _is_a(kind, Enum, BaseModel):
        return not _is_a(kind, dspy.Type)  # Code and reasoning are Pydantic models, but are written as text.
    return any(map(_is_structured, get_args(kind)))


def _members(kind: Any) -> tuple[Any, ...]:
    return get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)


def _values(kind: Any) -> list[Any]:
    """All that a type allows, if those are few."""
    if get_origin(kind) is Literal:
        return list(get_args(kind))
    return [None] if kind is NoneType else list(kind) if _is_a(kind, Enum) else []


def _is_a(kind: Any, *classes: type) -> bool:
    return isinstance(kind, type) and issubclass(kind, classes)


def _is_whole_json(text: str) -> bool:
    """A bare number may have had more digits to come."""
    try:
        return isinstance(json.loads(text), dict | list | str)
    except (ValueError, RecursionError):
        return False
