"""Find JSON among a model's words."""

import json
import re
from collections.abc import Iterator
from typing import Any, NoReturn

_OBJECT = r"""\{\s*+(?:["'}]|\w++\s*+:|$)"""
_LIST = r"""\[\s*+(?:[-\d"'\[\]{]|(?:true|false|null)\b|$)"""
_INTERVAL = r"""\[[^][(){}"]{0,40}\)"""
_OPENING = re.compile(f"{_OBJECT}|(?!{_INTERVAL}){_LIST}")
_TOKEN = re.compile(r'(?s)"(?:[^"\\]|\\.)*+"?|[][{}]')


def json_spans(text: str) -> Iterator[slice]:
    """The outermost objects and lists, valid or not. One that never closes runs to the end."""
    at = 0
    while opening := _OPENING.search(text, at):
        at = end_of_value(text, opening.start())
        yield slice(opening.start(), at)


def end_of_value(text: str, start: int) -> int:
    depth = 0
    for token in _TOKEN.finditer(text, start):
        if token[0] in "[{":
            depth += 1
        elif token[0] in "]}":
            depth -= 1
        if depth == 0:
            return token.end()
    return len(text)


def loaded(text: str) -> Any:
    """It takes a raw line break in a string, as models write it. Raises `ValueError`."""
    try:
        value = json.loads(text, strict=False, parse_constant=_refuse)
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()  # Nor 1e999, nor half a surrogate pair.
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    return value


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is no JSON number")
