"""A user's whole program as methods: with reflection off, on, and on in one module at a time."""

import copy
from collections.abc import Collection
from typing import Any

import dspy

from rrs_program.errors import InputError
from rrs_program.evaluation.methods import ALONE, BASELINE
from rrs_program.evaluation.methods.alike import alike
from rrs_program.evaluation.methods.catalogue import Method
from rrs_program.evaluation.methods.one_pass import OnePass
from rrs_program.migrations.defaults import TODAY, Defaults
from rrs_program.module import RRSModule
from rrs_program.settings import Settings
from rrs_program.strategies import draft_only
from rrs_program.wrap import Reflective
from rrs_program.wrap.copying import copied


def program_methods(
    program: dspy.Module,
    options: dict[str, Any],
    critic_lm: dspy.BaseLM | None,
    defaults: Defaults = TODAY,
    baseline: dspy.Module | None = None,
) -> tuple[list[Method], Settings]:
    """The methods, and the first module's settings. `options` replace those of every module."""
    _require_module(program, "program")
    if not (names := list(_reflecting(program))):
        raise InputError(
            "the program has no RRSModule among its attributes, and no predictor that with_reflection has wrapped, "
            "so there is no reflection to switch off"
        )
    if own := sorted(options.keys() & {"strategy", "verifier", "same", "vote_on", "tools", "rules", "keep"}):
        raise InputError(f"in a whole program each RRSModule has its own `{own[0]}`: give it there")

    def method(name: str, variant: str | None, reflecting: Collection[str]) -> Method:
        twin = _switched(program, reflecting, options, critic_lm)
        for _, module in twin.named_sub_modules(RRSModule):
            module.initial.settings = defaults.with_its_steps(module.settings)
        reflects = isinstance(program, RRSModule | Reflective) and bool(reflecting)
        return Method(name, lambda *_: twin, variant, reflects=reflects, own=True, whole=True)

    methods = [method("rrs", None, names)]
    if baseline is None or not alike(_switched(program, (), {}, None), baseline):
        methods.insert(0, method("base-forced", None, ()))
    methods += [method(ALONE, name, [name]) for name in names if len(names) > 1]
    return methods, _module_of(_reflecting(program)[names[0]]).settings.updated(**options)


def baseline_method(baseline: dspy.Module) -> Method:
    """The user's program as it was."""
    _require_module(baseline, "baseline")
    twin = copied(baseline)
    return Method(BASELINE, lambda *_: twin, own=True, whole=True, is_baseline=True)


def _require_module(program: Any, name: str) -> None:
    if not isinstance(program, dspy.Module):
        raise InputError(f"the {name} must be an instance of dspy.Module, not {program!r:.80}")


def _reflecting(program: dspy.Module) -> dict[str, RRSModule | Reflective]:
    parts = list(program.named_sub_modules((RRSModule, Reflective)))
    of_wrapped = {id(part.rrs) for _, part in parts if isinstance(part, Reflective)}
    return {name.removeprefix("self."): part for name, part in parts if id(part) not in of_wrapped}


def _module_of(part: RRSModule | Reflective) -> RRSModule:
    return part.rrs if isinstance(part, Reflective) else part


def _switched(
    program: dspy.Module, reflecting: Collection[str], options: dict[str, Any], critic_lm: dspy.BaseLM | None
) -> dspy.Module:
    off = {id(part) for name, part in _reflecting(program).items() if name not in reflecting}

    def swap(module: dspy.Module) -> dspy.Module:
        return module.unwrapped() if isinstance(module, Reflective) and id(module) in off else copy.copy(module)

    twin = copied(program, swap)
    for name, part in _reflecting(twin).items():
        module = _module_of(part)
        module.initial.settings = module.settings.updated(**options)
        module.critique.lm = critic_lm or module.critique.lm
        if name not in reflecting:  # As `base-forced`: the same draft, which may go on to the end of the budget.
            module.initial = OnePass.like(module.initial)
            module.strategy = draft_only
            module.rules = None
    return twin
