"""The rules of a turn that calls tools. All are checked before any tool runs."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from decimal import Decimal
from difflib import get_close_matches
from typing import Any

import dspy

from rrs_program.rules.book import AnyRule, unused_name
from rrs_program.rules.evidence import Source, date_in, number_in
from rrs_program.rules.functions import Function
from rrs_program.rules.judged import Judged, Screened
from rrs_program.rules.rule import Rule
from rrs_program.tasks import Check, Values
from rrs_program.tasks.paths import leaves_in
from rrs_program.tasks.tool_calls import SUBMIT, ToolCall, Toolset

CALLS_FIT, NO_REPEAT, GROUNDED = "calls_fit", "no_repeat", "grounded"
_FOLLOWS = "Everything in the submitted answer follows from what the tools returned."
_NUMBER = re.compile(r"(?<![\w.])\d{1,3}(?:,\d{3})+(?:\.\d+)?|(?<![\w.])\d{1,50}(?:\.\d{1,50})?")
_LIST_NUMBER = re.compile(r"(?m)^ *\d+[.)] ")
_CAPITALISED = re.compile(r"\b[A-Z]\w+")
_INSIDE_SENTENCE = re.compile(r"(?<=[\w,;:] )[\"'(*]{0,2}([A-Z]\w+)")
_NO_NAMES = {"yes", "no", "none", "true", "false", "done", "ok", "okay", "unknown", "sent", "the", "it", "not"}
_MOST_WORDS = 2
"""In an answer that is a name, and no sentence."""
_MOST_DOUBTS = 5


def rules_of_turn(
    own: Mapping[str, AnyRule], toolset: Toolset, inputs: Values, draft: Values | None, reply: str
) -> dict[str, AnyRule]:
    """The user's `own`, each on the part of the turn that it is about, and RRS's.

    `draft` is the predictor's own answer, if its `reply` could be read.
    """
    drafted = toolset.calls_in(draft)
    meant = _meant(toolset, drafted) if draft else [name for name in toolset.tools if f'"{name}"' in reply]
    rules: dict[str, AnyRule] = {
        CALLS_FIT: Function(lambda _, turn: _calls_fit(toolset, drafted, turn), is_advice=True),
        NO_REPEAT: Function(lambda _, turn: _no_repeat(toolset, drafted, meant, turn), is_advice=True),
    }
    if toolset.final_outputs:
        rules[GROUNDED] = Screened(_FOLLOWS, None, None, None, lambda turn: _doubt(toolset, inputs, turn))
    for name, rule in own.items():
        rules[unused_name(name, rules)] = _on_turn(rule, toolset)
    return rules


def _calls_fit(toolset: Toolset, drafted: list[ToolCall], turn: Any) -> Check:
    calls = toolset.calls_in(turn)
    faults = [toolset.fault(call) for call in calls]
    if not toolset.required:
        faults.append(_evasion(toolset, drafted, [call.name for call in calls]))
    elif all(call.name != toolset.required for call in calls):
        faults = [f"This turn must call `{toolset.required}`."]
    return Check(not any(faults), " ".join(dict.fromkeys(filter(None, faults))))


def _evasion(toolset: Toolset, drafted: list[ToolCall], called: list[str]) -> str:
    """A later phase may not end the agent's work in the place of mending a call, nor before it has the result."""
    if not drafted or not all(call.name in toolset.tools and call.name != SUBMIT for call in drafted):
        return ""
    if SUBMIT in called and len(set(called)) > 1:
        return f"Do not call `{SUBMIT}` before you have seen what the tools return."
    if SUBMIT in called or not called:
        return " ".join(filter(None, map(toolset.fault, drafted)))
    return ""


def _meant(toolset: Toolset, drafted: list[ToolCall]) -> list[str]:
    """The tool that each call was for, though its name be misspelt."""
    return [name for call in drafted for name in get_close_matches(call.name, toolset.tools, n=1)]


def _no_repeat(toolset: Toolset, drafted: list[ToolCall], meant: list[str], turn: Any) -> Check:
    """What the agent itself repeats is its own choice. A later phase must not have a tool do its work again."""
    own = [call.format() for call in drafted]
    made = [call for call, _ in toolset.ran if not toolset.fault(call)]
    spare = Counter(meant)
    for call in toolset.calls_in(turn):
        spare[call.name] -= 1
        if call.format() in own:
            own.remove(call.format())
        elif any(call.format() == earlier.format() for earlier in made):
            return Check(False, f"That call of `{call.name}` has been made already. Do not make it again.")
        elif spare[call.name] < 0 and any(call.name == earlier.name for earlier in made):
            return Check(False, f"Make no further call of `{call.name}`.")
        made.append(call)
    return Check(True)


def _doubt(toolset: Toolset, inputs: Values, turn: Values) -> str | None:
    """The numbers, dates and names of a final answer that stand neither in a tool's result nor in the inputs."""
    submitted = toolset.submitted(turn)
    if not submitted or not toolset.ran:
        return None
    given = [value for value in inputs.values() if not isinstance(value, dspy.History)]
    returned = [result.value for _, result in toolset.ran]
    source = Source([*given, *returned, *(len(value) for value in returned if isinstance(value, list | tuple))])
    claims = [claim for _, value in leaves_in(submitted) for claim in _claims(value)]
    lacking = [str(claim) for claim in claims if not source.has(claim) and not source.has_rounded(claim)]
    if not lacking:
        return None
    named = ", ".join(list(dict.fromkeys(lacking))[:_MOST_DOUBTS])
    return f"No tool has returned {named}. Answer only with what the tools returned."


def _claims(value: Any) -> Iterator[Any]:
    if number_in(value) is not None or date_in(value):
        yield value
    elif isinstance(value, str):
        text = _LIST_NUMBER.sub("", value)
        yield from (Decimal(number.replace(",", "")) for number in _NUMBER.findall(text))
        names = _CAPITALISED if len(text.split()) <= _MOST_WORDS else _INSIDE_SENTENCE
        yield from (name for name in names.findall(text) if name.lower() not in _NO_NAMES)


def _on_turn(rule: AnyRule, toolset: Toolset) -> AnyRule:
    if isinstance(rule, Function):
        absent = rule.absent | frozenset(toolset.final_outputs)
        return replace(rule, absent=absent, view=lambda turn: _as_it_would_run(toolset, turn))
    if isinstance(rule, Judged):
        subject = rule.on
        if not subject:
            return rule

        def screen(turn: Values) -> str | None:
            return "" if _subjects(subject, toolset, turn) else None

        return Screened(rule.sentence, rule.when, None, rule.threshold, screen)
    return Function(lambda inputs, turn: _check(rule, toolset, inputs, dict(turn.items())))


def _as_it_would_run(toolset: Toolset, turn: Values) -> Values | None:
    """With any final outputs, and without the calls that DSPy would refuse. None if that is all of them."""
    calls = toolset.calls_in(turn)
    fitting = [call for call in calls if not toolset.fault(call)]
    if calls and not fitting:
        return None
    return toolset.submitted(turn) | turn | {toolset.output: dspy.ToolCalls(tool_calls=fitting)}


def _check(rule: Rule, toolset: Toolset, inputs: Values, turn: Values) -> Check:
    checks = [rule.check(inputs, values, rule.on or "") for values in _subjects(rule.on or "", toolset, turn)]
    feedback = " ".join(dict.fromkeys(check.feedback for check in checks if not check))
    return Check(all(checks), feedback)


def _subjects(path: str, toolset: Toolset, turn: Values) -> list[Values]:
    """What a path is about: a final output, the arguments of each call of a tool, or an output of the turn."""
    name = path.partition(".")[0]
    if name in toolset.final_outputs or (not name and toolset.final_outputs):
        submitted = toolset.submitted(turn)
        return [submitted] if submitted else []
    if name in toolset.tools and name != SUBMIT and name not in turn:
        return [{name: call.args} for call in toolset.calls_in(turn) if call.name == name]
    return [turn]
