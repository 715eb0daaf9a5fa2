"""Whether two programs would do the same. Only then may a gain over one be credited to reflection in the other."""

from types import MethodType
from typing import Any

import dspy

_BOOKKEEPING = {"history", "callbacks", "_compiled", "stage", "traces", "train"}
"""What DSPy keeps on a module, and no answer depends on."""
_PLAIN = (str, bytes, int, float, frozenset, set)


def alike(one: dspy.Module, other: dspy.Module) -> bool:
    """They have the same modules, wording, models and attributes. In doubt, they differ."""
    return _alike(one, other, set())


def _alike(one: Any, other: Any, seen: set[tuple[int, int]]) -> bool:
    if one is other:
        return True
    if isinstance(one, dspy.BaseLM) and isinstance(other, dspy.BaseLM):
        return (one.model, one.kwargs) == (other.model, other.kwargs)
    if type(one) is not type(other):
        return False
    if isinstance(one, _PLAIN):
        return bool(one == other)
    if isinstance(one, type) and issubclass(one, dspy.Signature):
        return repr(one) == repr(other)
    if (id(one), id(other)) in seen:  # A module may hold its parent.
        return True
    ours = _parts(one)
    theirs = _parts(other)
    if ours is None or theirs is None or ours.keys() != theirs.keys():
        return False
    seen.add((id(one), id(other)))
    return all(_alike(ours[name], theirs[name], seen) for name in ours)


def _parts(holder: Any) -> dict[Any, Any] | None:
    """None for what cannot be looked into, such as an index or a connection."""
    if isinstance(holder, dspy.Module):
        return {name: value for name, value in vars(holder).items() if name not in _BOOKKEEPING}
    if isinstance(holder, dspy.Tool):
        return vars(holder)
    if isinstance(holder, MethodType):
        return {"function": holder.__func__, "owner": holder.__self__}
    if isinstance(holder, dict | dspy.Example):
        return dict(holder.items())
    if isinstance(holder, list | tuple):
        return dict(enumerate(holder))
    return None
