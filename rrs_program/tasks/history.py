"""A `dspy.History` input: which input it is, and its messages."""

from types import UnionType
from typing import Any, Union, get_args, get_origin

import dspy
from pydantic.fields import FieldInfo
from pydantic_core import from_json

from rrs_program.errors import InputError


def history_input(inputs: dict[str, FieldInfo]) -> str | None:
    """As in DSPy, the first input of that type is the conversation. Any other is plain data."""
    for name, field in inputs.items():
        kinds = get_args(field.annotation) if get_origin(field.annotation) in (Union, UnionType) else [field.annotation]
        if dspy.History in kinds:
            return name
    return None


def messages_in(name: str, value: Any) -> list[dict[str, Any]]:
    """Of a `dspy.History`, or of what a file holds for one: its dict, its list of messages, or either as JSON."""
    if value is None or (isinstance(value, str) and not value.strip()):
        return []
    try:
        given = from_json(value) if isinstance(value, str) else value
        return list(dspy.History.model_validate({"messages": given} if isinstance(given, list) else given).messages)
    except ValueError:
        raise InputError(f"the input `{name}` must be a dspy.History, whose messages are a list of dicts") from None
