"""A module's rules by name, and what of them can be saved."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, Self

from rrs_program.errors import InputError
from rrs_program.rules.functions import Function, name_of
from rrs_program.rules.judged import Judged, judged
from rrs_program.rules.rule import Rule
from rrs_program.rules.spelling import LIBRARY, read_rule
from rrs_program.tasks import Task
from rrs_program.tasks.paths import type_at

AUTO = "auto"
"""Among the rules, it has the model pick further ones from the library."""
TYPES = "types"
"""The name under which a failure of the outputs' own validation is reported."""
MOST_RULES = 256
AnyRule = Rule | Judged | Function
Given = str | Judged | Callable[..., Any]
Rules = Given | Iterable[Given] | Mapping[str, Given]


@dataclass(frozen=True)
class Rulebook:
    rules: Mapping[str, AnyRule] = field(default_factory=dict)
    picks: bool = False

    @classmethod
    def of(cls, given: "Rules | Rulebook | None") -> "Rulebook":
        if given is None or isinstance(given, Rulebook):
            return given or cls()
        if isinstance(given, str | Judged) or callable(given):
            given = [given]
        if not isinstance(given, Iterable):
            raise InputError(f"rules must be a list, or a mapping from names, not {given!r:.80}")
        named = list(given.items()) if isinstance(given, Mapping) else [(None, rule) for rule in given]
        if len(named) > MOST_RULES:
            raise InputError(f"a module may have {MOST_RULES} rules, not {len(named)}")
        rules: dict[str, AnyRule] = {}
        picks = False
        for name, each in named:
            if isinstance(each, str) and each == AUTO:
                picks = True
                continue
            rule = _as_rule(each)
            rules[unused_name(rule.name if name is None else str(name), rules)] = rule
        return cls(rules, picks)

    def __bool__(self) -> bool:
        return bool(self.rules) or self.picks

    @property
    def functions(self) -> list[str]:
        return [name for name, rule in self.rules.items() if isinstance(rule, Function)]

    @property
    def has_sentences(self) -> bool:
        return any(isinstance(rule, Judged) for rule in self.rules.values())

    def without_picks(self) -> Self:
        """For a control."""
        return replace(self, picks=False)

    def about(self, task: Task) -> dict[str, AnyRule]:
        """Each with the output that it is about. A rule that does not fit the signature is refused."""
        return {name: bind(rule, task) for name, rule in self.rules.items()}

    def require_fit(self, task: Task) -> None:
        self.about(task)
        if self.picks and len(set(task.text_outputs) - {"reasoning"}) != 1:
            raise InputError('the rules that "auto" picks are about a text, so the signature needs one text output')

    def dump_state(self) -> dict[str, Any]:
        spelt = {name: rule.spelling for name, rule in self.rules.items() if not isinstance(rule, Function)}
        return {"rules": spelt, "picks_rules": self.picks}

    def loaded(self, state: Mapping[str, Any]) -> Self:
        """With the saved rules beside its own. Of two with one name, the saved one is taken."""
        saved = {name: read_rule(spelling) for name, spelling in state.get("rules", {}).items()}
        return replace(self, rules={**self.rules, **saved}, picks=self.picks or state.get("picks_rules", False))


def bind(rule: AnyRule, task: Task) -> AnyRule:
    if isinstance(rule, Function):
        return rule
    if rule.on:
        type_at(task.answer_fields, rule.on)
    if isinstance(rule, Judged):
        return rule
    for name in rule.reads:
        if name not in task.inputs:
            raise InputError(
                f"the rule {rule.spelling:.80}: `{name}` is not one of the inputs {', '.join(task.inputs)}"
            )
    if rule.on or not rule.of_text:
        return rule
    return replace(rule, on=rule.choose_output(list(task.answer_fields), task.text_outputs))


def unused_name(name: str, taken: Mapping[str, Any]) -> str:
    if name not in taken and name != TYPES:
        return name
    return next(numbered for number in count(2) if (numbered := f"{name} {number}") not in taken)


def with_verifier(rules: dict[str, AnyRule], verifier: Function) -> dict[str, AnyRule]:
    """As one more rule, under its function's name."""
    name = unused_name(name_of(verifier.function, "verifier"), rules)
    return rules | {name: verifier}


def _as_rule(given: Any) -> AnyRule:
    if isinstance(given, Rule | Judged | Function):
        return given
    if isinstance(given, str):
        return judged(given)
    if not callable(given):
        raise InputError(f"a rule is a function, a sentence or one of rrs_program.rules, not {given!r:.80}")
    if any(given is make for make in LIBRARY.values()):
        raise InputError(f"call the rule to make it: rules.{given.__name__}(...)")
    return Function(given)
