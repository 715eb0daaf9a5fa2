"""Short stand-ins for values and functions, the same in every process."""

import dis
import inspect
import json
import re
import sys
import sysconfig
from collections.abc import Iterator
from functools import partial
from hashlib import blake2b
from itertools import pairwise
from pathlib import Path
from types import CodeType, MethodType, ModuleType
from typing import Any

from pydantic_core import to_jsonable_python

from rrs_program.signatures import PythonProgram

PYTHON = "python{}{}".format(*sys.version_info)
_LIBRARIES = ("<", sysconfig.get_path("stdlib"), str(Path(__file__).parents[2]))
_CONSTANTS = (str, bytes, int, float, type(None))


def digest(value: Any) -> str:
    plain = to_jsonable_python(value, fallback=lambda other: type(other).__name__, bytes_mode="hex")
    return blake2b(json.dumps(plain, sort_keys=True).encode(), digest_size=8).hexdigest()


def of_function(function: Any) -> dict[str, str] | None:
    """Its name, and a digest of its code and of the constants and functions that it uses.

    Lists, connections and other objects are left out: a function may change them as it runs, and still be the same.
    """
    if function is None:
        return None
    name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
    return {"name": name, PYTHON: digest(list(_parts(function, set())))}


def _parts(value: Any, seen: set[CodeType], home: str | None = None) -> Iterator[Any]:
    """Functions are followed in `home` and in the user's other modules. A library's count by name alone."""
    if isinstance(value, _CONSTANTS):
        yield repr(value)
    elif isinstance(value, re.Pattern):
        yield value.pattern, value.flags
    elif isinstance(value, frozenset):
        yield sorted(map(repr, value))
    elif isinstance(value, tuple | partial):
        members = value if isinstance(value, tuple) else (value.func, *value.args, *value.keywords.items())
        yield [list(_parts(member, seen, home)) for member in members]
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names, list(_parts(value.co_consts, seen, home))
    elif isinstance(value, type) and hasattr(value, "output_fields"):  # A signature, such as a judge's.
        yield repr(value)
    elif callable(value):
        if hasattr(type(value), "named_predictors"):
            signatures = [predictor.signature for predictor in value.predictors()]
            # A digest from before that predictor must still match.
            yield [repr(signature) for signature in signatures if signature is not PythonProgram]
        inner = inspect.unwrap(value)
        function: Any = inner if inspect.isroutine(inner) else _body(inner)
        code = getattr(function, "__code__", None)
        if code and code not in seen and (home in (None, function.__module__) or _is_users(code)):
            seen.add(code)
            defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).items())
            yield from _parts((code, defaults, *_used(function)), seen, function.__module__)


def _is_users(code: CodeType) -> bool:
    return not code.co_filename.startswith(_LIBRARIES) and "-packages" not in code.co_filename


def _body(instance: Any) -> Any:
    """What calling it runs. DSPy warns of `module.forward`, so that is looked up on the class."""
    methods = [getattr(type(instance), name, None) for name in ("forward", "aforward")]
    method = next(filter(inspect.isfunction, methods), None)
    return MethodType(method, instance) if method else instance.__call__


def _used(function: Any) -> Iterator[Any]:
    """The variables and own attributes that a function reads, and does not itself assign."""
    steps = list(_instructions(function.__code__))
    assigned = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR")}
    scope = function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
    for step, following in pairwise(steps):
        if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF") and step.argval not in assigned:
            yield (value := scope.get(step.argval))
            if isinstance(value, ModuleType) and following.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                helper = vars(value).get(following.argval)
                yield from [helper] if inspect.isfunction(helper) and _is_users(helper.__code__) else []
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD") and step.argval not in assigned and inspect.ismethod(function):
            yield _attribute(function.__self__, step.argval)


def _attribute(instance: Any, name: str) -> Any:
    if name == "forward" and hasattr(type(instance), name):
        return _body(instance)
    return getattr(instance, name, None)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        yield from _instructions(inner) if isinstance(inner, CodeType) else ()
