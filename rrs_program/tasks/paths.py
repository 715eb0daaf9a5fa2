"""Dotted paths into typed outputs, as `invoice.lines.0.amount`. Without its number, a list stands for each item."""

import copy
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, get_args, get_origin, get_type_hints, is_typeddict

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from rrs_program.errors import InputError
from rrs_program.tasks.outputs import is_a, members_of


def parts_at(value: Any, path: str) -> dict[str, Any]:
    """What the path reaches, under paths that have the items' numbers."""
    return dict(_reach(value, path.split("."), ()))


def _reach(value: Any, steps: list[str], taken: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    if not steps:
        yield ".".join(taken), value
        return
    members = members_in(value)
    step, *rest = steps
    if step in members:
        yield from _reach(members[step], rest, (*taken, step))
    elif isinstance(value, list | tuple) and not step.isdigit():
        for number, item in members.items():
            yield from _reach(item, steps, (*taken, number))


def members_in(value: Any) -> dict[str, Any]:
    """Empty for a value that has no parts."""
    if isinstance(value, BaseModel):
        return dict(BaseModel.__iter__(value))  # A model may iterate over something else, as `dspy.Reasoning` does.
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {str(name): member for name, member in value.items()}
    if isinstance(value, list | tuple):
        return {str(number): item for number, item in enumerate(value)}
    return {}


def leaves_in(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each part that has no parts itself, with its path. An empty list has none."""
    if isinstance(value, set | frozenset):
        value = list(value)
    members = members_in(value)
    if not members and not isinstance(value, list | tuple | Mapping):
        yield path, value
    for name, member in members.items():
        yield from leaves_in(member, f"{path}.{name}".removeprefix("."))


def without_numbers(path: str) -> str:
    return ".".join(step for step in path.split(".") if not step.isdigit())


def is_within(path: str, outer: str) -> bool:
    return any(f"{form}.".startswith(f"{outer}.") for form in (path, without_numbers(path)))


def replaced(value: Any, path: str, new: Any) -> Any:
    """A copy with another value at a path that `parts_at` has given. Nothing is validated."""
    if not path:
        return new
    step, _, rest = path.partition(".")
    member = replaced(members_in(value)[step], rest, new)
    if isinstance(value, BaseModel):
        return value.model_copy(update={step: member})
    if isinstance(value, Mapping):
        return {name: member if str(name) == step else old for name, old in value.items()}
    if isinstance(value, list | tuple):
        items = [member if str(number) == step else old for number, old in enumerate(value)]
        return getattr(type(value), "_make", type(value))(items)
    changed = copy.copy(value)
    object.__setattr__(changed, step, member)
    return changed


def type_at(outputs: Mapping[str, FieldInfo], path: str) -> Any:
    """`Any` where the signature does not say. A path that cannot exist is an `InputError`."""
    name, *steps = path.split(".")
    if name not in outputs:
        raise InputError(f"`{path}` is not an output: the signature has {', '.join(outputs)}")
    kind = outputs[name].rebuild_annotation()
    for step in steps:
        kind = _type_of_member(kind, step, path)
    return kind


def plain_type(kind: Any) -> Any:
    """Without None and without constraints. A union of several is `Any`."""
    if get_origin(kind) is Annotated:
        return plain_type(get_args(kind)[0])
    members = members_of(kind)
    if len(members) != 1:
        return Any
    return kind if members[0] is kind else plain_type(members[0])


def _type_of_member(kind: Any, step: str, path: str) -> Any:
    kind = plain_type(kind)
    container, arguments = get_origin(kind) or kind, get_args(kind)
    if is_a(container, BaseModel):
        fields = {name: field.rebuild_annotation() for name, field in container.model_fields.items()}
    elif dataclasses.is_dataclass(container) or is_typeddict(container):
        fields = get_type_hints(container, include_extras=True)
    elif container is list and arguments:
        return arguments[0] if step.isdigit() else _type_of_member(arguments[0], step, path)
    elif container is dict and arguments:
        return arguments[1]
    elif container in (str, int, float, bool):
        fields = {}
    else:
        return Any
    if step not in fields:
        raise InputError(f"`{path}` does not exist: there is no `{step}` in {container.__name__}")
    return fields[step]
