"""Dates that a model copies from its input as they stand, such as "10 June 2026"."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Any

from pydantic import ValidationError

FORMATS = ("date", "date-time", "time")
ANY_SPELLING = "[0-9A-Za-z][0-9A-Za-z ,./:+-]{0,39}"
"""For a grammar. Held to ISO's form, a model that writes "10 June 2026" ends on 1006-06-26."""

_SPELLINGS = ("%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y", "%Y %m %d")
_FILLERS = re.compile(r"(?<=\d)(?:st|nd|rd|th)\b|\bof\b|[,./-]")
_NOT_A_DATE = ("date_parsing", "date_from_datetime_parsing")


def in_iso_form(text: str) -> str | None:
    """None unless it can be only one day: 06/10/2026 may be in June or in October."""
    words = " ".join(_FILLERS.sub(" ", text).split())
    for spelling in _SPELLINGS:
        with suppress(ValueError):
            return datetime.strptime(words, spelling).date().isoformat()
    return None


def with_iso_dates(data: Any, error: ValidationError) -> Any:
    """The JSON, with each date that the error refused in ISO form. A list or an object is changed in place."""
    root = {"data": data}
    for fault in error.errors():
        given = fault["input"]
        if fault["type"] in _NOT_A_DATE and isinstance(given, str) and (day := in_iso_form(given)):
            _replace(root, fault["loc"], given, day)
    return root["data"]


def _replace(root: dict[str, Any], location: tuple[int | str, ...], old: str, new: str) -> None:
    """Pydantic's location also has steps that name the member of a union."""
    parent: Any = root
    key: int | str = "data"
    for step in location:
        member = parent[key]
        is_key = isinstance(member, dict) and step in member
        is_index = isinstance(member, list) and isinstance(step, int)
        if is_key or is_index:
            parent, key = member, step
    if parent[key] == old:
        parent[key] = new
