"""Walk and copy a user's program. Only its modules are copied: an index, a connection or a tool is shared."""

import copy
from collections.abc import Callable, Iterator
from types import MethodType
from typing import Any

import dspy

from rrs_program.module import RRSModule

Swap = Callable[[Any], Any]
_OWN_CONTAINERS = ("callbacks", "demos", "traces", "train", "config", "fields")


def predictors_in(program: dspy.Module) -> Iterator[tuple[str, dspy.Predict, dspy.Module | None]]:
    """Each under the name that `named_predictors` gives, and with the module that holds it.

    Unlike DSPy, this looks into compiled modules, and gives a predictor under each name that it has. An `RRSModule`
    reflects already, and is left out.
    """
    return _walk("", program, None, ())


def _walk(name: str, part: Any, parent: Any, above: tuple[int, ...]) -> Iterator[tuple[str, Any, Any]]:
    if id(part) in above or isinstance(part, RRSModule):
        return
    above = (*above, id(part))
    if isinstance(part, dspy.Predict):
        yield name or "self", part, parent
    elif isinstance(part, dspy.Module):
        for attribute, member in vars(part).items():
            if attribute != "history":
                yield from _walk(f"{name}.{attribute}".removeprefix("."), member, part, above)
    elif isinstance(part, list | tuple):
        for number, member in enumerate(part):
            yield from _walk(f"{name}[{number}]", member, parent, above)
    elif isinstance(part, dict):
        for key, member in part.items():
            yield from _walk(f"{name}['{key}']", member, parent, above)


def copied(program: dspy.Module, swap: Swap = copy.copy) -> Any:
    """`swap` gives the shallow copy of each module, which may be of another class."""
    return _copied(program, swap, {})


def _copied(part: Any, swap: Swap, copies: dict[int, Any]) -> Any:
    if id(part) in copies:
        return copies[id(part)]
    if isinstance(part, dspy.Module):
        return _module(part, swap, copies)
    if isinstance(part, MethodType) and isinstance(part.__self__, dspy.Module):
        return MethodType(part.__func__, _copied(part.__self__, swap, copies))
    if isinstance(part, dspy.Tool):
        function = _copied(part.func, swap, copies)
        return part if function is part.func else part.model_copy(update={"func": function})
    if isinstance(part, list | tuple | dict):
        return _container(part, swap, copies)
    return part


def _module(module: dspy.Module, swap: Swap, copies: dict[int, Any]) -> Any:
    twin: Any = swap(module)
    copies[id(module)] = twin
    twin.callbacks = module.callbacks  # DSPy's copies leave them out.
    for name, value in list(vars(twin).items()):
        if name in _OWN_CONTAINERS and (name == "callbacks" or isinstance(module, dspy.Predict)):
            twin.__dict__[name] = copy.copy(value)
        else:
            twin.__dict__[name] = _copied(value, swap, copies)
    return twin


def _container(part: Any, swap: Swap, copies: dict[int, Any]) -> Any:
    """The very same one, unless it holds a module."""
    copies[id(part)] = part  # It may hold itself.
    members = part.items() if isinstance(part, dict) else enumerate(part)
    changed = {place: new for place, old in members if (new := _copied(old, swap, copies)) is not old}
    if not changed:
        return part
    holder: Any = list(part) if isinstance(part, tuple) else copy.copy(part)
    for place, new in changed.items():
        holder[place] = new
    if isinstance(part, tuple):
        holder = getattr(type(part), "_make", type(part))(holder)
    copies[id(part)] = holder
    return holder
