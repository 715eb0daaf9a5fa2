"""A user's whole program as methods: with reflection off, on, and on in one module at a time."""

import copy
from collections.abc import Collection
from typing import Any

import dspy

from rrs_program.errors import InputError
from rrs_program.evaluation.methods import ALONE
from rrs_program.evaluation.methods.calls import replayed
from rrs_program.evaluation.methods.catalogue import Method
from rrs_program.evaluation.methods.one_pass import OnePass
from rrs_program.migrations.defaults import TODAY, Defaults
from rrs_program.module import RRSModule
from rrs_program.settings import Settings
from rrs_program.strategies import draft_only


def program_methods(
    program: dspy.Module, options: dict[str, Any], critic_lm: dspy.BaseLM | None, defaults: Defaults = TODAY
) -> tuple[list[Method], Settings]:
    """The methods, and the first module's settings. `options` replace those of every module."""
    if not isinstance(program, dspy.Module):
        raise InputError(f"the program must be an instance of dspy.Module, not {program!r:.80}")
    if not (names := list(_modules(program))):
        raise InputError("the program has no RRSModule among its attributes, so there is no reflection to switch off")
    if own := sorted(options.keys() & {"strategy", "verifier", "same", "vote_on", "tools", "rules", "keep"}):
        raise InputError(f"in a whole program each RRSModule has its own `{own[0]}`: give it there")

    def method(name: str, variant: str | None, reflecting: Collection[str]) -> Method:
        twin = _switched(program, reflecting, options, critic_lm)
        for module in _modules(twin).values():
            module.initial.settings = defaults.with_its_steps(module.settings)
        reflects = isinstance(program, RRSModule) and bool(reflecting)
        return Method(name, lambda *_: twin, variant, reflects=reflects, own=True, whole=True)

    methods = [method("base-forced", None, ()), method("rrs", None, names)]
    methods += [method(ALONE, name, [name]) for name in names if len(names) > 1]
    return methods, _modules(program)[names[0]].settings.updated(**options)


def _modules(program: dspy.Module) -> dict[str, RRSModule]:
    return {name.removeprefix("self."): module for name, module in program.named_sub_modules(RRSModule)}


def _switched(
    program: dspy.Module, reflecting: Collection[str], options: dict[str, Any], critic_lm: dspy.BaseLM | None
) -> dspy.Module:
    twin = _copied(program, {})
    for name, module in _modules(twin).items():
        module.initial.settings = module.settings.updated(**options)
        module.critique.lm = critic_lm or module.critique.lm
        if name not in reflecting:  # As `base-forced`: the same draft, which may go on to the end of the budget.
            module.initial = OnePass.like(module.initial)
            module.strategy = draft_only
            module.rules = None
    for _, predictor in twin.named_sub_modules(dspy.Predict):
        predictor.lm = predictor.lm and replayed(predictor.lm)
    return twin


def _copied(part: Any, copies: dict[int, Any]) -> Any:
    """Only the modules are copied. An index, a connection or a model is shared, however large it is."""
    if isinstance(part, dspy.Module):
        if id(part) not in copies:
            twin = copies[id(part)] = copy.copy(part)
            vars(twin).update({name: _copied(value, copies) for name, value in vars(part).items()})
        return copies[id(part)]
    if not isinstance(part, list | tuple | dict):
        return part
    members = part.items() if isinstance(part, dict) else enumerate(part)
    changed = {place: new for place, old in members if (new := _copied(old, copies)) is not old}
    if not changed:
        return part
    holder: Any = list(part) if isinstance(part, tuple) else copy.copy(part)
    for place, new in changed.items():
        holder[place] = new
    return getattr(type(part), "_make", type(part))(holder) if isinstance(part, tuple) else holder
