"""Any other type, as JSON: lists, dicts, Pydantic models, dates and unions."""

import dataclasses
import json
import re
from datetime import datetime
from functools import cached_property
from typing import Any

import dspy
from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python

from rrs_program.tasks.outputs import dates, exact_json
from rrs_program.tasks.outputs.base import Output, Verbatim, is_a, members_of
from rrs_program.tasks.outputs.number import BOUNDS, short_range
from rrs_program.tasks.outputs.shape import Schema, in_words

_FENCED = re.compile(r"```\w*\n(.*)```", re.S)
_NULL = {"type": "null"}
_DIGITS = re.compile(r"-?[\d.]+")


class Structure(Output):
    @cached_property
    def _json_schema(self) -> Schema:
        return self.adapter.json_schema()

    @cached_property
    def schema(self) -> str:  # type: ignore[override]
        """A type of DSPy's own takes more forms than its schema says."""
        if any(member is Any or is_a(member, dspy.Type) for member in members_of(self.field.annotation)):
            return ""
        return json.dumps(_for_grammar(self._json_schema), ensure_ascii=False)

    @cached_property
    def pattern(self) -> str:  # type: ignore[override]
        """Made to put a lone date in quotes, a small model writes a remark there instead."""
        members = [member for member in self._json_schema.get("anyOf", [self._json_schema]) if member != _NULL]
        if all(member.get("format") in dates.FORMATS for member in members):
            return f'"?{dates.ANY_SPELLING}"?'
        return ""

    @cached_property
    def _has_decimals(self) -> bool:
        return "'type': 'decimal'" in repr(self.adapter.core_schema)

    @property
    def shape(self) -> str:
        return in_words(self._json_schema)

    @property
    def is_list(self) -> bool:
        return self._json_schema.get("type") == "array"

    @property
    def limits(self) -> str:
        return ""  # They are part of its shape.

    def parse(self, text: str) -> Any:
        if isinstance(text, Verbatim):
            return self._validated(str(text))
        text = text.strip()
        if fenced := _FENCED.fullmatch(text):
            text = fenced[1].strip()
        if not text and self.is_list:
            return self._validated([])
        try:
            data = exact_json.load(text, keep_digits=self._has_decimals)
        except ValueError:
            if not text or text.startswith(("[", "{", '"')):
                raise
            data = text  # Such as a date without its quotes.
        return self._validated(data)

    def spell(self, value: Any) -> str:
        return exact_json.dump(to_jsonable_python(value, by_alias=True, round_trip=True, fallback=str))

    def _validated(self, data: Any) -> Any:
        given = json.dumps(data)
        try:
            value = self.adapter.validate_json(given, by_name=True)
        except ValidationError as error:
            data = dates.with_iso_dates(data, error)
            respelt = json.dumps(data)
            if respelt == given:
                raise
            value = self.adapter.validate_json(respelt, by_name=True)
        _refuse_misreadings(data, value)
        return value


def _refuse_misreadings(data: Any, value: Any) -> None:
    """Pydantic takes 2026 for seconds since 1970. And it drops an unknown key, which may be a field that is missing."""
    if isinstance(value, datetime) and value.tzinfo and _DIGITS.fullmatch(str(data)):
        raise ValueError("Input should be a date and time, as YYYY-MM-DDTHH:MM:SS")
    if isinstance(value, BaseModel) and isinstance(data, dict) and not isinstance(value, dspy.Type):
        fields = type(value).model_fields
        left_out = fields.keys() - value.model_fields_set
        if left_out and len(data) > len(value.model_fields_set):
            raise ValueError(f"Input has an unknown key, and lacks {', '.join(sorted(left_out))}")
        for name, field in fields.items():
            _refuse_misreadings(data.get(field.alias or name), getattr(value, name))
    elif dataclasses.is_dataclass(value) and isinstance(data, dict):
        names = {field.name for field in dataclasses.fields(value)}
        if data.keys() - names and names - data.keys():
            raise ValueError(f"Input has an unknown key, and lacks {', '.join(sorted(names - data.keys()))}")
        for name in names:
            _refuse_misreadings(data.get(name), getattr(value, name))
    elif isinstance(value, list | tuple) and isinstance(data, list):
        for given, member in zip(data, value, strict=False):
            _refuse_misreadings(given, member)
    elif isinstance(value, dict) and isinstance(data, dict):
        for given, member in zip(data.values(), value.values(), strict=False):
            _refuse_misreadings(given, member)


def _for_grammar(schema: Schema) -> Schema:
    """With no keys but a model's own, and without what is left to validation.

    A grammar bars one token at a time. So a limit of 150 would turn 240 into 24.
    No grammar can hold `uniqueItems`, and a set sees to it.
    """
    left_out = {"uniqueItems", "multipleOf"}
    if not short_range(schema):
        left_out.update(BOUNDS)
    closed = {key: value for key, value in schema.items() if key not in left_out}
    if closed.get("format") in dates.FORMATS:
        del closed["format"]
        closed["pattern"] = f"^{dates.ANY_SPELLING}$"
    if "properties" in closed:
        closed.setdefault("additionalProperties", False)
    for key in ("properties", "$defs"):
        if key in closed:
            closed[key] = {name: _for_grammar(member) for name, member in closed[key].items()}
    for key in ("anyOf", "oneOf", "prefixItems"):
        if key in closed:
            closed[key] = [_for_grammar(member) for member in closed[key]]
    for key in ("items", "additionalProperties"):
        if isinstance(closed.get(key), dict):
            closed[key] = _for_grammar(closed[key])
    if "oneOf" in closed:  # Pydantic's alternatives exclude each other already.
        closed["anyOf"] = closed.pop("oneOf")
        closed.pop("discriminator", None)
    return closed
