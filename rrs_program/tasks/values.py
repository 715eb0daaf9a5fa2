"""Gold answers as typed values, and the grader that serves where there is no metric: it compares them by value."""

import ast
import math
import re
from contextlib import suppress
from decimal import Decimal
from typing import Any

import dspy
from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from rrs_program.errors import InputError
from rrs_program.tasks.outputs import choices_of, spelt

FREE_TEXT = "free text"
MOST_WORDS = 8
"""In a gold text that is compared to the letter. Two longer texts may say the same and differ."""
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")
"""Thai, Japanese and Chinese put no space between words. Two characters count as one."""
_CODE = re.compile(
    r"(?is:\bselect\b.{1,2000}?\bfrom\b)|(?i:^\s*(?:insert into|update \w+ set|delete from|create table)\b)"
    r"|^\s*(?:def \w+\(|class \w+[:(]|import \w|lambda\b|function\b.{0,80}\(|SELECT )|```"
)


def is_a(field: FieldInfo, kind: type) -> bool:
    return isinstance(field.annotation, type) and issubclass(field.annotation, kind)


def typed(value: Any, field: FieldInfo) -> Any:
    """A cell, or a stored value, as the field's type. Nothing is repaired."""
    if is_a(field, dspy.Code) and isinstance(value, str):
        return field.annotation.model_construct(code=value)  # type: ignore[union-attr]
    choices = choices_of(field.annotation)
    named = [choice for spelling, choice in choices.items() if spelling.lower() == spelt(value).lower()]
    if len(named) == 1:
        return named[0]
    adapter: TypeAdapter[Any] = TypeAdapter(field.rebuild_annotation())
    try:
        return adapter.validate_python(value)
    except ValidationError as error:
        if isinstance(value, str):
            with suppress(ValueError):
                return adapter.validate_json(value)
            with suppress(ValueError, SyntaxError, RecursionError):
                if value.startswith(("[", "{", "(")):  # As pandas writes a list.
                    return adapter.validate_python(ast.literal_eval(value))
        first = error.errors()[0]
        where = "".join(f"{part}: " for part in first["loc"])
        raise InputError(f"{str(value)[:80]!r} does not fit its type ({where}{first['msg']})") from None


def plain(value: Any) -> Any:
    """As JSON's types, the same in every process. An object that has no such form is named by its class."""
    if isinstance(value, dspy.Code):
        return value.code
    if isinstance(value, Decimal):
        return f"{value:f}".rstrip("0").removesuffix(".") if "." in f"{value:f}" else f"{value:f}"
    if isinstance(value, dspy.Example):
        value = dict(value.items())
    if isinstance(value, BaseModel) and not isinstance(value, dspy.Type):
        value = value.model_dump(by_alias=True)
    if isinstance(value, dict):
        return {str(to_jsonable_python(name, fallback=str)): plain(member) for name, member in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(plain, value), key=lambda member: (repr(member).casefold(), repr(member)))
    if isinstance(value, list | tuple):
        return [plain(member) for member in value]
    return to_jsonable_python(value, bytes_mode="hex", inf_nan_mode="strings", fallback=_unknown)


def is_json(value: Any) -> bool:
    if type(value) is dict:
        return all(type(name) is str and is_json(member) for name, member in value.items())
    return all(map(is_json, value)) if type(value) is list else value is None or type(value) in (str, int, float, bool)


def _unknown(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else f"<{type(value).__name__}>"


def beyond_comparison(gold: Any) -> str | None:
    """What kind of thing a gold answer is, if a right answer may well be spelt otherwise."""
    if isinstance(gold, dict | list):
        return next(filter(None, map(beyond_comparison, gold.values() if isinstance(gold, dict) else gold)), None)
    if not isinstance(gold, str):
        return None
    if _CODE.search(gold):
        return "code"
    words = re.findall(r"(?<![\\\w])[^\W\d_]{2,}", gold)
    return FREE_TEXT if len(words) + len(_UNSPACED.findall(gold)) // 2 > MOST_WORDS else None


def equal(answer: Any, gold: Any, tolerance: float | None = None) -> bool:
    """Of two plain values. Text is compared without its letter case, spacing, quotes or full stop."""
    if isinstance(answer, dict) and isinstance(gold, dict):
        return answer.keys() == gold.keys() and all(equal(answer[name], gold[name], tolerance) for name in gold)
    if isinstance(answer, list) and isinstance(gold, list):
        return len(answer) == len(gold) and all(equal(a, g, tolerance) for a, g in zip(answer, gold, strict=True))
    if isinstance(answer, str) and isinstance(gold, str):
        return _bare(answer) == _bare(gold)
    if isinstance(gold, str) and isinstance(answer, int | float):  # The gold of a program with no signature.
        return _bare(str(answer)) == _bare(gold)
    if isinstance(gold, float) and isinstance(answer, int | float):
        return math.isclose(answer, gold, rel_tol=1e-9 if tolerance is None else tolerance)
    return bool(answer == gold)


def _bare(text: str) -> str:
    text = " ".join(re.sub(r"\\text\w*\{([^{}]*)\}", r"\1", text).split()).casefold()
    return text.removesuffix(".").strip("\"'`*").removesuffix(".") or text
