"""An input's value as text for the model: all of it, or a refusal."""

import re
from collections.abc import Iterator
from typing import Any

import dspy
from dspy.adapters.types.base_type import CUSTOM_TYPE_END_IDENTIFIER, CUSTOM_TYPE_START_IDENTIFIER, parts_from_text
from dspy.adapters.utils import format_field_value
from pydantic.fields import FieldInfo
from pydantic_core import PydanticSerializationError, to_jsonable_python

from rrs_program.engines.messages import Media, marked
from rrs_program.errors import InputError
from rrs_program.tasks.paths import members_in

_ADDRESS = re.compile(r" at 0x[0-9a-f]+>")
_ELLIPSIS = re.compile(r"\.\.\.|…")
_SERIALISED = re.compile(f"(?s){CUSTOM_TYPE_START_IDENTIFIER}.*?{CUSTOM_TYPE_END_IDENTIFIER}")
_MEDIA = (dspy.Image, dspy.Audio, dspy.File)


def input_text(name: str, field: FieldInfo, value: Any, media: Media) -> str:
    """An image, a sound or a file is added to `media`, and a mark stands for it."""
    is_media = any(kind.extract_custom_type_from_annotation(field.annotation) for kind in _MEDIA)
    if isinstance(value, str) and not is_media:  # A demonstration that was saved has its image as text.
        return value
    if isinstance(value, Iterator):
        raise InputError(f"the input `{name}` is an iterator, which can be read only once: pass a list")
    is_media = is_media or holds_media(value)
    value = _in_full(name, value)
    if isinstance(value, list) and not all(isinstance(member, str) for member in value):
        value = tuple(value)  # For a `str` field, DSPy numbers a list's members, and takes each for a text.
    text = str(format_field_value(field, value))
    return marked(parts_from_text(text), media) if is_media else text


def without_media(text: str) -> str:
    """For people to read."""
    return _SERIALISED.sub("[an image, a sound or a file]", text)


def holds_media(value: Any) -> bool:
    if isinstance(value, dspy.Type):
        return isinstance(value.format(), list)
    members = dict(value.items()) if isinstance(value, dspy.Example) else members_in(value)
    return any(map(holds_media, members.values()))


def _in_full(name: str, value: Any) -> Any:
    """DSPy would show an object that has no JSON form by its `str`, which leaves out most of a table or an array."""
    foreign: list[Any] = []
    refused: list[Any] = []

    def expanded(part: Any) -> Any:
        foreign.append(part)
        whole = _whole(part)
        if whole is None:
            refused.append(part)
        return whole

    try:
        plain = to_jsonable_python(value, fallback=expanded, bytes_mode="hex")
    except (PydanticSerializationError, ValueError):
        return value  # DSPy has its own way with these.
    if refused:
        kind = type(refused[0]).__name__
        raise InputError(f"the input `{name}` holds a {kind}, which has no whole text: pass text, a list or a dict")
    return plain if foreign else value


def _whole(part: Any) -> Any:
    for method in ("to_csv", "write_csv", "to_pylist", "tolist", "to_list"):  # pandas, Polars, Arrow, NumPy, torch.
        if callable(getattr(part, method, None)):
            return getattr(part, method)()
    if isinstance(part, dspy.Example):
        return dict(part.items())
    text = str(part)
    is_shortened = hasattr(part, "shape") and _ELLIPSIS.search(text)
    return None if is_shortened or _ADDRESS.search(text) else text
