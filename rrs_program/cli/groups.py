"""Flags that several commands share are declared once, as the fields of a dataclass."""

from collections.abc import Callable
from dataclasses import is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Any


def expand_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the fields of each parameter that is a dataclass, and give `command` the dataclass filled in."""
    declared = signature(command).parameters
    groups: dict[str, Any] = {name: each.annotation for name, each in declared.items() if is_dataclass(each.annotation)}
    fields = {name: signature(group).parameters for name, group in groups.items()}

    @wraps(command)
    def expanded(**flags: Any) -> None:
        filled = {name: group(**{field: flags.pop(field) for field in fields[name]}) for name, group in groups.items()}
        command(**flags, **filled)

    flat = [flag for name, each in declared.items() for flag in fields.get(name, {name: each}).values()]
    vars(expanded)["__signature__"] = Signature([flag.replace(kind=Parameter.KEYWORD_ONLY) for flag in flat])
    expanded.__annotations__ = {flag.name: flag.annotation for flag in flat}
    return expanded
