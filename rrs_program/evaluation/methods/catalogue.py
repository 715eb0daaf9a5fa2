"""The methods by name, each as a program that answers one problem."""

import copy
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import dspy

from rrs_program.engines.client import alike
from rrs_program.errors import InputError
from rrs_program.evaluation.methods import METHODS
from rrs_program.evaluation.methods.alpha_one import AlphaOne
from rrs_program.evaluation.methods.one_pass import Drafts, OnePass
from rrs_program.evaluation.methods.s1 import S1
from rrs_program.integrations.loading import load_variant, with_defaults
from rrs_program.migrations.defaults import TODAY, Defaults
from rrs_program.module import RRSModule
from rrs_program.settings import Settings
from rrs_program.strategies import draft_only
from rrs_program.strategies.majority import majority
from rrs_program.strategies.program_first import program_only
from rrs_program.tasks import MATHEMATICS, Task, Verifier, task_for_signature
from rrs_program.variants import variant_name
from rrs_program.wrap import Reflective
from rrs_program.wrap.copying import copied

_WORDINGS = {
    "cod": (
        "Reason at length, and in full detail. Set each step apart under a heading of its own, "
        '"### Step 1", "### Step 2" and so on, and finish one step before you start the next.'
    ),
    "chain-of-draft": "Reason in steps, but write each one as a bare note of five words at most.",
}
_REFLECTIVE: dict[str, dict[str, Any]] = {
    "critique-only": {"cycle": "critique-only", "adaptive": False, "strategy": None},
    "direct-revision": {"cycle": "direct-revision", "adaptive": False, "strategy": None},
    "rrs": {"cycle": "full"},
    "rrs-adaptive": {"cycle": "full", "adaptive": True, "evidence": (), "race": 1, "strategy": None},
}
_OF_AUTO = ("when", "min_confidence", "evidence", "whole_draft", "exit_at")
"""The options that replace its choices if they are given. Forks and rounds are for the other methods."""
_WHOLE_PATH = 10 / 3  # In branches, at the default shares.

MethodSpec: TypeAlias = str | tuple[str, dspy.Module] | dspy.Module
VariantSpec = str | Path | RRSModule


@dataclass
class Method:
    name: str
    program: Callable[[Task, int], dspy.Module]
    """Given the problem's task, and the benchmark's mean thinking length."""
    variant: str | None = None
    ceiling: int = 0
    """The tokens of a vote."""
    reflects: bool = False
    verifies: bool = False
    """Whether it takes the task's verifier."""
    cache_need: float = _WHOLE_PATH
    """What it may hold in the server's cache beside the shared draft, counted in branches of critique and revision."""
    own: bool = False
    """Whether it is the user's."""
    whole: bool = False
    """Whether it is the user's whole program, with reflection switched on or off."""
    is_baseline: bool = False
    verified_program: Callable[[Task], dspy.Module] | None = None
    """Takes the place of `program` for a problem that brings a verifier."""

    def __post_init__(self) -> None:
        self.program = cache(self.program)

    def prepared(self, task: Task, thinking_length: int, verifier: Verifier | None) -> dspy.Module:
        program = self.program(task, thinking_length)
        if self.own and any(program.named_sub_modules((dspy.Refine, dspy.BestOfN))):
            return copied(program)  # Each counts its failures over all calls, and would give up ever sooner.
        if verifier and self.verifies:
            program = copy.copy(self.verified_program(task) if self.verified_program else program)
            program.verifier = verifier
        return program


def for_run(module: RRSModule, critic_lm: dspy.BaseLM | None) -> RRSModule:
    """A copy that drafts with the run's LM. A phase keeps a model of its own only if that is not its draft's."""
    writer = module.initial.lm
    module = module.with_options()
    for phase in module.predictors():
        if phase.lm and alike(phase.lm, writer):
            phase.lm = None
    module.critique.lm = critic_lm or module.critique.lm
    return module


def build_methods(
    methods: Sequence[MethodSpec] | Mapping[str, dspy.Module],
    variants: Sequence[VariantSpec] | Mapping[str, VariantSpec],
    options: dict[str, Any],
    defaults: Defaults = TODAY,
    critic_lm: dspy.BaseLM | None = None,
    signature: str | type[dspy.Signature] | None = None,
) -> tuple[list[Method], Settings]:
    """The methods, and the settings that they share. What is not given comes from `defaults`."""
    modules = _wordings(variants, options, defaults, signature or MATHEMATICS.signature)
    shared = next(iter(modules.values())).settings
    for name, module in modules.items():
        if module.settings.draft_share != shared.draft_share:
            raise InputError(f"the variant {name} gives its draft another share, so it cannot be paired: set --shares")
        if module.settings.system != shared.system:
            raise InputError(f"the variant {name} has another system message, so it cannot be paired: set --system")
        modules[name] = for_run(module.with_options(budget=shared.budget), critic_lm)

    checks = {}
    if defaults.vote_has_checks:  # So that the cycle cannot beat a vote by these alone.
        checks = {name: options.get(name) for name in ("verifier", "same", "rules")}
    built: dict[tuple[str, str | None], Method] = {}
    for spec in methods.items() if isinstance(methods, Mapping) else methods:
        if isinstance(spec, str):
            spec = spec.strip().lower().replace("_", "-")
        if spec == "rrs-auto":
            found = [_auto(variant, module, options, defaults) for variant, module in modules.items()]
        elif isinstance(spec, str):
            found = _named(spec, modules, checks)
        else:
            found = [own_method(spec, [name for name, _ in built], defaults)]
        built |= {(method.name, method.variant): method for method in found}
    if not built:
        raise InputError(f"no method is given: choose from {', '.join(METHODS)}")
    return list(built.values()), shared


def _wordings(
    variants: Sequence[VariantSpec] | Mapping[str, VariantSpec],
    options: dict[str, Any],
    defaults: Defaults,
    signature: str | type[dspy.Signature],
) -> dict[str | None, RRSModule]:
    if not isinstance(variants, Mapping):
        names = [f"variant-{n}" if isinstance(v, RRSModule) else variant_name(v) for n, v in enumerate(variants, 1)]
        if twice := [name for name in names if names.count(name) > 1]:
            raise InputError(f"two variants are named {twice[0]}: rename one file")
        variants = dict(zip(names, variants, strict=True))
    default = with_defaults(RRSModule(signature), defaults)
    modules: dict[str | None, RRSModule] = {}
    for name, variant in variants.items():
        if isinstance(variant, RRSModule):
            modules[name] = with_defaults(variant, defaults).with_options(signature, **options)
        else:
            modules[name] = load_variant(variant, default, **options)
    return modules or {None: default.with_options(**options)}


def _named(name: str, modules: dict[str | None, RRSModule], checks: dict[str, Any]) -> list[Method]:
    if name not in METHODS:
        raise InputError(f"there is no method {name!r}: choose from {', '.join(METHODS)}")
    if name in _REFLECTIVE:
        return [_reflective(name, variant, module) for variant, module in modules.items()]
    first = next(iter(modules.values()))
    if name == "resample":
        return [_resample(first)]
    if name == "program":
        return [_program(first)]
    if name == "vote":
        return [_vote(first, checks)]
    return [_one_pass(name, first.settings)]


def _one_pass(name: str, settings: Settings) -> Method:
    def program(task: Task, thinking_length: int) -> dspy.Module:
        if name == "s1":
            draft: OnePass = S1(settings)
        elif name == "alpha1":
            draft = AlphaOne(settings, thinking_length)
        else:
            draft = OnePass(settings, force=name != "base", wording=_WORDINGS.get(name))
        return Drafts(task_for_signature(task.signature), draft, draft_only)

    if name in ("base", "base-forced"):
        return Method(name, program, cache_need=0.5)  # The two share their continuation.
    return Method(name, program)


def _vote(module: RRSModule, checks: dict[str, Any]) -> Method:
    """It may spend as much as the module's cycle could, with all its forks."""
    settings = module.settings
    draft_share, _, _ = settings.split
    paths = 1 + (module.outline.width - 1) * (1 - draft_share)
    ceiling = settings.total_budget or round(settings.budget * paths)

    def program(task: Task, thinking_length: int) -> dspy.Module:
        draft = OnePass(settings.updated(total_budget=ceiling))
        return Drafts(task_for_signature(task.signature), draft, majority, **checks)

    return Method("vote", program, ceiling=ceiling, verifies=not checks.get("verifier"))


def _reflective(name: str, variant: str | None, module: RRSModule) -> Method:
    module = module.with_options(**_REFLECTIVE[name])
    if name == "direct-revision":
        module.critique.lm = None

    def program(task: Task, thinking_length: int) -> dspy.Module:
        with warnings.catch_warnings(action="ignore"):  # Of the missing verifier, which comes with each problem.
            return module.with_options(task.signature)

    cache_need: float = module.outline.width
    if module.outline.fresh_paths:
        cache_need += _WHOLE_PATH
    return Method(name, program, variant, reflects=True, verifies=module.verifier is None, cache_need=cache_need)


def _auto(variant: str | None, module: RRSModule, options: dict[str, Any], defaults: Defaults) -> Method:
    given = {name: options[name] for name in _OF_AUTO if name in options}

    @cache
    def chosen(task: Task, has_verifier: bool = True) -> dspy.Module:
        with warnings.catch_warnings(action="ignore"):
            posed = module.with_options(task.signature)
            if defaults.auto_repairs:
                return posed.made_auto(has_verifier, **given)
            auto = posed.made_auto(has_verifier, rules=posed.rules, **given)
            return auto.with_options(evidence=defaults.with_its_steps(auto.settings).evidence)

    return Method(
        "rrs-auto",
        lambda task, _: chosen(task, False),
        variant,
        reflects=True,
        verifies=module.verifier is None,
        cache_need=1 + _WHOLE_PATH,
        verified_program=chosen,
    )


def _resample(module: RRSModule) -> Method:
    """Fresh drafts in the default wording, until one passes the verifier; without one, until an answer leads by two."""
    names = {
        "budget",
        "shares",
        "total_budget",
        "system",
        "vote_on",
        "threshold",
        "probe_threshold",
        "verifier_timeout",
    }
    kept = module.settings.model_dump(include=names)
    steps = ("draft",) * (module.settings.max_votes - 1)
    kept |= {"evidence": steps, "when": "unsure", "min_confidence": 1.0, "whole_draft": True}

    def program(task: Task, thinking_length: int) -> dspy.Module:
        with warnings.catch_warnings(action="ignore"):
            return RRSModule(
                task.signature, verifier=module.verifier, same=module.same, rules=module.rules.without_picks(), **kept
            )

    return Method("resample", program, verifies=module.verifier is None)


def _program(module: RRSModule) -> Method:
    """One program and no draft: the cheapest thing that could explain a gain from programs."""
    kept = module.settings.model_dump(include={"budget", "system", "threshold", "verifier_timeout"})

    def program(task: Task, thinking_length: int) -> dspy.Module:
        return RRSModule(task.signature, strategy=program_only, verifier=module.verifier, **kept)

    return Method("program", program, verifies=module.verifier is None, cache_need=1)


def own_method(spec: tuple[str, dspy.Module] | dspy.Module, taken: Collection[str], defaults: Defaults) -> Method:
    name, program = spec if isinstance(spec, tuple) else (type(spec).__name__, spec)
    if name in METHODS or name in taken:
        raise InputError(f"the method name {name!r} is taken: give yours as (name, module)")
    if not isinstance(program, dspy.Module):
        raise InputError(f"the method {name} must be a dspy.Module that takes the task's inputs and gives its outputs")
    program = with_defaults(program, defaults)
    reflects = isinstance(program, RRSModule | Reflective)
    return Method(name, lambda *_: program, reflects=reflects, own=True)
