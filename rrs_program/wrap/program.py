"""`with_reflection`: choose a program's predictors, and give each its options."""

import copy
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import dspy

from rrs_program.errors import InputError
from rrs_program.rules.book import AnyRule, Rulebook, bind, unused_name
from rrs_program.tasks import task_for_signature
from rrs_program.wrap.copying import copied, predictors_in
from rrs_program.wrap.plan import Plan, asks_for_strategy, module_for, require_known, subjects_of, submitted_by
from rrs_program.wrap.predictor import Reflective

M = TypeVar("M", bound=dspy.Module)
Only = str | Iterable[str] | Mapping[str, Any] | None


@dataclass
class _Chosen:
    name: str
    predictor: dspy.Predict
    parent: dspy.Module | None
    options: dict[str, Any] = field(default_factory=dict)
    rules: dict[str, AnyRule] = field(default_factory=dict)
    picks: bool = False
    elsewhere: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        self.task = task_for_signature(subjects_of(self.predictor, self.parent))


def with_reflection(program: M, only: Only = None, **options: Any) -> M:
    """A copy of a DSPy program, in which predictors check their answers and mend what is broken.

        better = with_reflection(program, only=["respond"], rules=[rules.max_words(60)])

    Each keeps its name, instructions, demonstrations, LM and config. Its draft is the request that it made before.

    Args:
        only: Names from `named_predictors()`, or those of modules that hold them. By default, all. A mapping gives
            each its own options, or a list of rules. Those rules are added to the shared ones.
        options: Those of `RRSModule`, and `critic_lm`. Unless they ask for a strategy, a draft that holds is returned.
    """
    if not isinstance(program, dspy.Module):
        raise InputError(f"the program must be an instance of dspy.Module, not {program!r:.80}")
    found = list(predictors_in(program))
    if not found:
        raise InputError("the program has no dspy.Predict to wrap; an RRSModule reflects already")
    own = _options_by_name(only)
    for each in (options, *own.values()):
        require_known(each)

    chosen: dict[int, _Chosen] = {}
    groups = []
    for name in sorted(own, key=len):  # So a predictor's own options replace those of its module.
        group: dict[int, _Chosen] = {}
        for path, predictor, parent in _named(name, found):
            group[id(predictor)] = chosen.get(id(predictor)) or _Chosen(path, predictor, parent)
        chosen |= group
        groups.append((own[name], list(group.values())))
    for given, sharing in [(options, list(chosen.values())), *groups]:
        _deal_out(given, sharing)

    wrapped = {key: _wrapped(each) for key, each in chosen.items()}
    twin: M = copied(program, lambda module: wrapped.get(id(module)) or copy.copy(module))
    return twin


def _options_by_name(only: Only) -> dict[str, dict[str, Any]]:
    if only is None:
        return {"": {}}
    if isinstance(only, str):
        only = [only]
    names = list(only) if isinstance(only, Iterable) else [only]
    if not names or not all(name and isinstance(name, str) for name in names):
        raise InputError(f"`only` takes the names of predictors, or None for all, not {only!r:.80}")
    if not isinstance(only, Mapping):
        return {name: {} for name in names}
    return {name: dict(own) if isinstance(own, Mapping) else {"rules": own} for name, own in only.items()}


def _named(name: str, found: list[tuple[str, Any, Any]]) -> list[tuple[str, Any, Any]]:
    named = [entry for entry in found if not name or _is_within(entry[0], name)]
    if not named:
        paths = ", ".join(path for path, _, _ in found)
        raise InputError(f"the program has no predictor `{name}` to wrap: choose from {paths}")
    return named


def _is_within(path: str, name: str) -> bool:
    """DSPy spells a dict's key with quotes in some names, and without in others."""
    path, name = (re.sub(r"['\"]", "", each) for each in (path, name))
    return f"{path}.".startswith((f"{name}.", f"{name}["))


def _deal_out(options: dict[str, Any], sharing: list[_Chosen]) -> None:
    """Of several predictors, each gets the rules that fit its signature."""
    book = Rulebook.of(options.get("rules"))
    outputs = frozenset(name for each in sharing for name in each.task.outputs)
    for each in sharing:
        each.options |= {name: value for name, value in options.items() if name != "rules"}
        each.picks = each.picks or book.picks
        if book.functions or options.get("verifier"):
            each.elsewhere |= outputs.difference(each.task.outputs)
    for name, rule in book.rules.items():
        for each in _fitting(rule, sharing):
            each.rules[unused_name(name, each.rules)] = rule


def _fitting(rule: AnyRule, sharing: list[_Chosen]) -> list[_Chosen]:
    """A predictor that has the rule's output, or needs none, must fit it."""
    on = (getattr(rule, "on", None) or "").partition(".")[0]
    fitting = [each for each in sharing if on in each.task.outputs]
    if not on:
        fitting = [each for each in sharing if each.task.text_outputs or not getattr(rule, "of_text", False)]
    for each in fitting or sharing[-1:]:
        try:
            bind(rule, each.task)
        except InputError as error:
            raise InputError(f"{each.name}: {error}") from None
    return fitting or sharing[-1:]


def _wrapped(chosen: _Chosen) -> Reflective:
    options = chosen.options | {"rules": Rulebook(chosen.rules, chosen.picks)}
    try:
        module = module_for(chosen.predictor, chosen.parent, options)
    except InputError as error:
        raise InputError(f"{chosen.name}: {error}") from None
    plan = Plan(chosen.name, not asks_for_strategy(options), submitted_by(chosen.parent), chosen.elsewhere)
    return Reflective.of(chosen.predictor, module, plan)
