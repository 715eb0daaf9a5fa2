"""Find the answer in a reply that ends with an object, as in `{"answer": 42}`."""

import ast
import json
import re
from contextlib import suppress
from itertools import islice
from typing import Any

from rrs_program.answers.maths.sentences import ANNOUNCEMENT, undecorated

_NAMES = ("finalanswer", "answer")
_UNQUOTED = re.compile(r"(?i)\{\s*+(?:final[ _]?)?answer\s*+:([^{}:]++)\}$")
_OPENING = re.compile(r"""\{\s*+["']""")
_LATEX = re.compile(r'\\\\|\\(?!u[\da-fA-F]{4})(?=[a-zA-Z]{2}|[^"/bfnrt])')
"""A backslash that is doubled, or should have been."""
_LONGEST = 20_000
_MOST_TRIED = 8


def answer_in_object(reply: str) -> str | None:
    ending = undecorated(reply[-_LONGEST:]).rstrip(". \n")
    if not ending.endswith("}"):
        return None
    if unquoted := _UNQUOTED.search(ending):
        return unquoted[1].strip(" \n\"'") or None
    for opening in islice(_OPENING.finditer(ending), _MOST_TRIED):
        if members := _members(ending[opening.start() :]):
            is_announced = ANNOUNCEMENT.search(ending, 0, opening.start())  # Then a result may be that of a check.
            names = _NAMES if is_announced else (*_NAMES, "result")
            value = next((members[name] for name in names if name in members), None)
            return _spelt(value) or None
    return None


def _members(text: str) -> dict[str, Any]:
    """Numbers stay as they were spelt."""
    text = _LATEX.sub(r"\\\\", text)
    members = None
    with suppress(ValueError, RecursionError):
        members = json.loads(text, parse_int=str, parse_float=str, strict=False)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        members = members or ast.literal_eval(text)
    if not isinstance(members, dict):
        return {}
    return {re.sub(r"[\W_]", "", str(name)).lower(): value for name, value in members.items()}


def _spelt(value: Any) -> str:
    if value is None or isinstance(value, dict):
        return ""
    if isinstance(value, list):
        return ", ".join(f"({_spelt(member)})" if isinstance(member, list) else _spelt(member) for member in value)
    return str(value).strip()
