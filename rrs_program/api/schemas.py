"""A client's JSON schema, checked so that no schema can stall the server."""

import json
import re
from collections.abc import Iterator
from contextvars import ContextVar
from functools import lru_cache
from itertools import count, islice
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
from pydantic_core import SchemaError as PatternError
from pydantic_core import SchemaValidator, core_schema
from referencing import Registry
from referencing.exceptions import Unresolvable

from rrs_program.api.failures import Failure
from rrs_program.transcript import excerpt

LONGEST_SCHEMA = 65_536
_MOST_REFERENCES = 5000
_MOST_FAULTS = 32
_followed: ContextVar[Iterator[int]] = ContextVar("rrs_references")


class Schema:
    def __init__(self, text: str, param: str, is_lenient: bool):
        self.text = text
        self._param = param
        if len(text) > LONGEST_SCHEMA:
            raise self._unusable(f"it is longer than {LONGEST_SCHEMA:,} characters")
        if re.search(r'"\$dynamicRef"|"\$ref": "(?!#)', text):
            raise self._unusable("it may hold no $ref to another document")
        if '"patternProperties"' in text and not is_lenient:
            raise self._unusable("it may hold no patternProperties")
        try:
            self.given: dict[str, Any] = json.loads(text, object_hook=_checkable if is_lenient else _without_dialect)
            Draft202012Validator.check_schema(self.given)
        except (SchemaError, RecursionError) as error:
            raise self._unusable(excerpt(getattr(error, "message", "it is nested too deeply"), 300)) from None
        self._validator = _Validator(self.given, registry=Registry())

    def faults(self, value: Any) -> list[ValidationError]:
        _followed.set(count())
        try:
            return list(islice(self._validator.iter_errors(value), _MOST_FAULTS))
        except (Unresolvable, RecursionError, PatternError):
            raise self._unusable("a $ref leads nowhere or in a circle, or a pattern has a look-around") from None
        except _TooManyReferences:
            raise self._unusable(f"checking a reply follows more than {_MOST_REFERENCES:,} references") from None

    def _unusable(self, why: str) -> Failure:
        return Failure(400, f"The JSON schema of {self._param} cannot be used: {why}.", param=self._param)


_known = lru_cache(maxsize=512)(Schema)
"""An agent sends the same ones at every turn."""


def schema_of(given: dict[str, Any], param: str, *, is_lenient: bool = False) -> Schema:
    """A lenient one leaves unchecked what it cannot check in linear time. Tools' schemas are seldom the user's own."""
    return _known(json.dumps(given, ensure_ascii=False), param, is_lenient)


def in_words(fault: ValidationError) -> str:
    return f"{fault.json_path}: {excerpt(fault.message, 300)}."


def _without_dialect(part: dict[str, Any]) -> dict[str, Any]:
    """Under a `$schema`, jsonschema would go back to its own validator."""
    return {name: value for name, value in part.items() if name != "$schema" or isinstance(value, dict)}


def _checkable(part: dict[str, Any]) -> dict[str, Any]:
    part = _without_dialect(part)
    if part.pop("patternProperties", None) is not None:
        part.pop("additionalProperties", None)
        part.pop("unevaluatedProperties", None)
    if isinstance(part.get("items"), list):  # A tuple, as older drafts spell it.
        part["prefixItems"] = part.pop("items")
    if isinstance(part.get("pattern"), str):
        try:
            _matcher(part["pattern"])
            re.compile(part["pattern"])
        except (PatternError, re.error):
            del part["pattern"]
    return part


def _matcher(pattern: str) -> SchemaValidator:
    """Pydantic matches in linear time. With Python's `re`, one client's pattern could stall the server."""
    return SchemaValidator(core_schema.str_schema(pattern=pattern))


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[ValidationError]:
    if isinstance(value, str) and not _matcher(pattern).isinstance_python(value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


class _TooManyReferences(Exception):
    """A few references to references can make the work exponential."""


def _reference(*arguments: Any) -> Iterator[ValidationError]:
    if next(_followed.get()) > _MOST_REFERENCES:
        raise _TooManyReferences
    yield from Draft202012Validator.VALIDATORS["$ref"](*arguments)


_Validator = validators.extend(Draft202012Validator, {"pattern": _pattern, "$ref": _reference})
