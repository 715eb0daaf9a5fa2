"""A wrapped predictor's options, checked against its signature and kept in an `RRSModule`."""

import inspect
from typing import Any, NamedTuple

import dspy
from pydantic import ConfigDict, create_model

from rrs_program.errors import InputError
from rrs_program.module import RRSModule
from rrs_program.strategies import shorthand
from rrs_program.tasks.adapted import reasoning_outputs
from rrs_program.tasks.tool_calls import SUBMIT, calls_output

_OF_THE_DRAFT = ("system", "shares", "whole_draft", "exit_at", "race")
_OF_MODULE = inspect.signature(RRSModule.__init__).parameters.keys() - {"self", "signature", "callbacks"}
_OPTIONS = {*_OF_MODULE, "critic_lm"}.difference(_OF_THE_DRAFT)


class Plan(NamedTuple):
    name: str
    """The predictor's, in its program."""
    repairs: bool
    """Whether no strategy was asked for, so that only a broken draft is mended."""
    submitted: tuple[str, ...] = ()
    """An agent's final outputs."""
    elsewhere: frozenset[str] = frozenset()
    """The outputs of other predictors that have the same rules. A function that reads one is about that predictor."""


def require_known(options: dict[str, Any]) -> None:
    for name in options:
        if name in _OF_THE_DRAFT:
            raise InputError(f"a wrapped predictor writes its own draft, so it takes no `{name}`: use RRSModule")
        if name not in _OPTIONS:
            raise InputError(f"there is no option `{name}`: choose from {', '.join(sorted(_OPTIONS))}")


def asks_for_strategy(options: dict[str, Any]) -> bool:
    return bool(options.get("strategy") or options.get("tools") or options.keys() & shorthand.DEFAULTS.keys())


def module_for(predictor: dspy.Predict, parent: dspy.Module | None, options: dict[str, Any]) -> RRSModule:
    options = dict(options)
    critic_lm = options.pop("critic_lm", None)
    signature = predictor.signature
    compared = [name for name in signature.output_fields if name not in reasoning_outputs(signature)]
    if 0 < len(compared) < len(signature.output_fields) and "reflection" not in compared:
        options.setdefault("vote_on", compared)
    module = RRSModule(subjects_of(predictor, parent), **options)
    module.critique.lm = critic_lm
    return module


def submitted_by(parent: dspy.Module | None) -> tuple[str, ...]:
    return tuple(parent.signature.output_fields) if isinstance(parent, dspy.ReAct) else ()


def subjects_of(predictor: dspy.Predict, parent: dspy.Module | None) -> type[dspy.Signature]:
    """A signature whose outputs are all that a rule may be about. No model is shown it."""
    signature = predictor.signature
    fields = {name: (field.annotation, field) for name, field in signature.fields.items()}
    if "reflection" in signature.output_fields:  # `RRSModule` has that name for its record.
        fields["reflection_"] = fields.pop("reflection")
    if not isinstance(parent, dspy.ReAct) or not calls_output(signature):
        return dspy.make_signature(fields, signature.instructions)

    for name in reasoning_outputs(signature):  # A rule on a text is by default about the final answer.
        fields[name] = (Any, dspy.OutputField())
    fields |= {name: (field.annotation, field) for name, field in parent.signature.output_fields.items()}
    for name, tool in parent.tools.items():
        if name != SUBMIT and name not in fields and not name.startswith("_"):
            fields[name] = (_arguments(tool), dspy.OutputField())
    return dspy.make_signature(fields, signature.instructions)


def _arguments(tool: dspy.Tool) -> Any:
    if any(name.startswith(("_", "model_")) for name in tool.args):
        return dict[str, Any]
    arguments: dict[str, Any] = dict.fromkeys(tool.args, (Any, None))
    return create_model(tool.name, __config__=ConfigDict(protected_namespaces=()), **arguments)
