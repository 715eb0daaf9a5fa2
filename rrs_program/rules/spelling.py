"""A library rule is spelt as the call that makes it, as `max_words(80)`. Files and the command line hold that."""

import ast
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import wraps
from typing import Any, ParamSpec, Self, TypeVar

from pydantic import ValidationError, validate_call
from pydantic_core import to_jsonable_python

from rrs_program.errors import InputError

_LONGEST = 100_000
LIBRARY: dict[str, Callable[..., Any]] = {}


@dataclass(frozen=True, eq=False, repr=False)
class Spelt:
    spelling: str = field(default="", kw_only=True)

    @property
    def name(self) -> str:
        return self.spelling.partition("(")[0]

    def __repr__(self) -> str:
        return self.spelling

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Spelt) and self.spelling == other.spelling

    def __hash__(self) -> int:
        return hash(self.spelling)

    def __reduce__(self) -> tuple[Any, ...]:
        return read_rule, (self.spelling,)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


P = ParamSpec("P")
S = TypeVar("S", bound=Spelt)


def library(make: Callable[P, S]) -> Callable[P, S]:
    """Have a rule's arguments validated, and its call remembered."""
    validated = validate_call(make)

    @wraps(make)
    def spelt(*arguments: P.args, **options: P.kwargs) -> S:
        try:
            inspect.signature(make).bind(*arguments, **options)
        except TypeError as error:
            raise InputError(f"the rule {make.__name__}: {error}") from None
        given = [repr(to_jsonable_python(value, fallback=repr)) for value in arguments]
        given += [f"{name}={to_jsonable_python(value, fallback=repr)!r}" for name, value in options.items()]
        spelling = f"{make.__name__}({', '.join(given)})"
        try:
            return replace(validated(*arguments, **options), spelling=spelling)
        except ValidationError as error:
            raise InputError(f"the rule {spelling:.200}: {error.errors()[0]['msg']}") from None

    LIBRARY[make.__name__] = spelt
    return spelt


def read_rule(spelling: str) -> Any:
    """Its arguments are literals, so nothing in the text is run."""
    if len(spelling) > _LONGEST:
        raise InputError(f"a rule may have {_LONGEST:,} characters, not {len(spelling):,}")
    try:
        call = ast.parse(spelling.strip().removeprefix("rules."), mode="eval").body
        if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name):
            raise ValueError(spelling)
        arguments = [ast.literal_eval(argument) for argument in call.args]
        options = {str(option.arg): ast.literal_eval(option.value) for option in call.keywords}
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise InputError(
            f"cannot read the rule {spelling:.200}: write it as in Python, as excludes('a', 'b')"
        ) from None
    name = call.func.id
    if name not in LIBRARY:
        nearest = get_close_matches(name, LIBRARY) or sorted(LIBRARY)
        raise InputError(f"there is no rule {name}: choose from {', '.join(nearest)}")
    return LIBRARY[name](*arguments, **options)
