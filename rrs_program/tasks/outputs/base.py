"""What every kind of output has."""

import json
import re
from abc import ABC, abstractmethod
from functools import cached_property
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

from dspy.adapters.utils import annotation_allows_none
from pydantic import TypeAdapter
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

NULLS = ("null", "None")
_WRAPPERS = re.compile(
    r"\\(?:boxed|text|textbf|texttt|mathrm|mathbf)\s*\{(.*)\}|\$(.+)\$|\*\*(.+)\*\*|`(.+)`|\"(.*)\"|'(.*)'|(.+)\.", re.S
)
_DEEPEST_WRAPPING = 6


class Verbatim(str):
    """A text that is known to be the value itself: neither a null, a placeholder nor JSON."""


class Output(ABC):
    pattern = ""
    """A regular expression for its value, if that is a number, a choice or a date."""
    schema = ""
    """A JSON schema for its value, as text, if it can be held to one."""

    def __init__(self, name: str, field: FieldInfo):
        self.name = name
        self.field = field
        self.nullable = annotation_allows_none(field.annotation)

    @cached_property
    def adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(self.field.rebuild_annotation())

    @property
    def purpose(self) -> str:
        """The user's description."""
        extra: Any = self.field.json_schema_extra
        return "" if extra["desc"] == f"${{{self.name}}}" else str(extra["desc"]).rstrip(".")

    @property
    def limits(self) -> str:
        extra: Any = self.field.json_schema_extra
        return str(extra.get("constraints") or "")

    @property
    @abstractmethod
    def shape(self) -> str:
        """Its type, in words. Lines after the first describe its parts."""

    @property
    def description(self) -> str:
        return "; ".join(filter(None, (self.purpose, self.limits, self.shape)))

    @property
    def is_optional(self) -> bool:
        return self.nullable or not self.field.is_required()

    @property
    def default(self) -> Any:
        """For an optional output that the reply leaves out."""
        return None if self.field.is_required() else self.field.get_default(call_default_factory=True)

    def read(self, text: str) -> Any:
        """The value that a model's text gives, or `ValueError`."""
        if self.is_optional and not isinstance(text, Verbatim) and text.strip() in ("", *NULLS):
            return None if self.nullable else self.default
        return self.parse(text)

    @abstractmethod
    def parse(self, text: str) -> Any:
        """As `read`, for a text that is no null."""

    def text_for(self, member: Any) -> str:
        """The text to read for a member of a JSON object."""
        return Verbatim(member) if isinstance(member, str) else json.dumps(member)

    def spell(self, value: Any) -> str:
        """The value as it is asked for. It may be plain JSON, as in a loaded demonstration."""
        return spelt(value)


def spelt(value: Any) -> str:
    plain = to_jsonable_python(value, fallback=str)
    if isinstance(plain, list | dict) or plain is None:
        return json.dumps(plain, ensure_ascii=False)
    return str(plain)


def unwrappings(text: str) -> list[str]:
    """The text, and then the same without each layer of markup, quotes or full stop around it."""
    layers = [text.strip()]
    while len(layers) <= _DEEPEST_WRAPPING:
        wrapped = _WRAPPERS.fullmatch(layers[-1])
        if not wrapped:
            break
        layers.append(wrapped[wrapped.lastindex or 0].strip())
    return layers


def members_of(kind: Any) -> list[Any]:
    """The types that a union allows beside None."""
    members = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
    return [member for member in members if member is not NoneType]


def is_a(kind: Any, *classes: type) -> bool:
    return isinstance(kind, type) and issubclass(kind, classes)
