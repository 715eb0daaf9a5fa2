"""Tell a new Python program from a snippet about the one before: its input, its output, a line of it, or its use."""

import builtins
import re
import sys
from functools import lru_cache
from symtable import symtable
from textwrap import dedent
from typing import NamedTuple

_ACTS = re.compile(r"(?m)^[^#\n]*?\b(?:def |class |lambda\b|print\(|stdout\b|write\()")
_DEFINED = re.compile(r"(?m)^(?:async )?(?:def|class) (\w+)")
_FUNCTION = re.compile(r"\bdef (\w+)")
_IMPORT = re.compile(r"(?m)^(?:from|import) (\w++).*+")


class _Names(NamedTuple):
    acts: bool
    defined: set[str]
    """Its functions and classes, at the top level."""
    functions: set[str]
    assigned: set[str]
    lacking: set[str]
    """Those that it uses, and that neither it nor Python provides."""


def only_illustrates(code: str, program: str) -> bool:
    own, before = _names(code), _names(program)
    if not own.acts and before.acts:
        return True
    if not own.defined.isdisjoint(before.defined):
        return False
    called_on_lacking = {method for owner, method in re.findall(r"\b(\w++)\.(\w++)\(", code) if owner in own.lacking}
    return not (own.lacking.isdisjoint(before.assigned) and called_on_lacking.isdisjoint(before.functions))


@lru_cache(maxsize=4)
def _names(code: str) -> _Names:
    # An example may import the program, under any name. Escapes go, or Python would warn of the invalid ones.
    text = _IMPORT.sub(lambda line: "" if _may_be_the_program(line[1]) else line[0], dedent(code))
    assigned, used, bound = set[str](), set[str](), set(vars(builtins))
    try:
        top = symtable(re.sub(r"\\.", "_", text), "reply", "exec")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        scopes = []
    else:
        scopes = [top]
    for scope in scopes:
        scopes += scope.get_children()
        for symbol in scope.get_symbols():
            name, is_global = symbol.get_name(), scope is top or symbol.is_global()
            if symbol.is_assigned() or symbol.is_parameter():
                assigned.add(name)
            if is_global:
                (bound if symbol.is_assigned() or symbol.is_imported() else used).add(name)
    lacking = set() if re.search(r"import \*", text) else used - bound
    return _Names(
        bool(_ACTS.search(code)), set(_DEFINED.findall(code)), set(_FUNCTION.findall(code)), assigned, lacking
    )


def _may_be_the_program(module: str) -> bool:
    return module not in sys.stdlib_module_names and module not in ("numpy", "sortedcontainers", "sympy", "scipy")
