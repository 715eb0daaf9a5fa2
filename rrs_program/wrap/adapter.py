"""One call of a wrapped predictor. It stands in for the user's adapter, and calls that for the draft."""

from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import dspy
from dspy.adapters.utils import _get_adapter
from dspy.streaming.messages import sync_send_to_stream
from dspy.utils.exceptions import AdapterParseError

from rrs_program.module import RRSModule
from rrs_program.reflection import Reflection
from rrs_program.rules.agents import NO_REPEAT, rules_of_turn
from rrs_program.rules.book import AnyRule, with_verifier
from rrs_program.rules.functions import Function
from rrs_program.search.phases import Phases
from rrs_program.search.run import Outcome, run
from rrs_program.search.verdicts import require_rules
from rrs_program.strategies.repair import repair
from rrs_program.tasks import Values
from rrs_program.tasks.adapted import AdaptedTask
from rrs_program.transcript import evolve
from rrs_program.wrap.plan import Plan
from rrs_program.writing.call import Call
from rrs_program.writing.listeners import listeners_of, tell_winner
from rrs_program.writing.own_draft import Drafted, OwnDraft
from rrs_program.writing.replay import current_share
from rrs_program.writing.streaming import PhaseStatus, wait

_OF_ONE_REQUEST = (
    *("n", "num_generations", "prediction", "response_format", "logprobs", "top_logprobs"),
    *("tools", "tool_choice", "parallel_tool_calls"),
)
"""The options that suit the predictor's own request, and no later phase."""


class Reflecting:
    def __init__(self, predictor: dspy.Predict, module: RRSModule, plan: Plan):
        self._predictor = predictor
        self._module = module
        self._plan = plan
        self._adapter = _get_adapter()
        self._outside = {"adapter": dspy.settings.adapter, "send_stream": dspy.settings.send_stream}
        self._depth = len(dspy.settings.caller_modules or ())
        self._reflection: Reflection | None = None

    def __call__(
        self, lm: dspy.BaseLM, lm_kwargs: dict[str, Any], signature: Any, demos: Any, inputs: Values
    ) -> list[Values]:
        if self._is_for_another:
            return list(self._adapter(lm, lm_kwargs, signature, demos, inputs))
        task = self._task(lm, lm_kwargs, signature, demos, inputs)
        drafted = Drafted()
        if stream := self._listened_stream:
            sync_send_to_stream(stream, PhaseStatus.of("initial"))
        with self._for_draft():
            try:
                drafted.completions = self._adapter(drafted.noting(lm), dict(lm_kwargs), signature, demos, dict(inputs))
            except AdapterParseError as error:
                drafted.error = error
        with dspy.context(**self._outside):
            return wait(self._reflect(task, drafted, lm, lm_kwargs, inputs))

    async def acall(
        self, lm: dspy.BaseLM, lm_kwargs: dict[str, Any], signature: Any, demos: Any, inputs: Values
    ) -> list[Values]:
        if self._is_for_another:
            return list(await self._adapter.acall(lm, lm_kwargs, signature, demos, inputs))
        task = self._task(lm, lm_kwargs, signature, demos, inputs)
        drafted = Drafted()
        if stream := self._listened_stream:
            await stream.send(PhaseStatus.of("initial"))
        with self._for_draft():
            try:
                noting = drafted.noting(lm)
                drafted.completions = await self._adapter.acall(noting, dict(lm_kwargs), signature, demos, dict(inputs))
            except AdapterParseError as error:
                drafted.error = error
        with dspy.context(**self._outside):
            return await self._reflect(task, drafted, lm, lm_kwargs, inputs)

    def described(self, prediction: Any) -> Any:
        """The record is an attribute and no field, so it stays out of demonstrations and of `**prediction`."""
        if self._reflection and isinstance(prediction, dspy.Prediction) and "reflection" not in prediction:
            object.__setattr__(prediction, "reflection", self._reflection)
        return prediction

    @property
    def _is_for_another(self) -> bool:
        """A subclass of `Predict` may call further modules."""
        return len(dspy.settings.caller_modules or ()) != self._depth

    @property
    def _listened_stream(self) -> Any:
        return self._outside["send_stream"] if dspy.settings.stream_listeners else None

    def _task(self, lm: dspy.BaseLM, config: dict[str, Any], signature: Any, demos: Any, inputs: Values) -> AdaptedTask:
        self._module.require_functions()
        return AdaptedTask(self._adapter, lm, config, signature, demos, inputs)

    def _for_draft(self) -> AbstractContextManager[Any]:
        """A listener must not hear a draft that may lose."""
        stream = None if self._listened_stream else self._outside["send_stream"]
        return dspy.context(adapter=self._outside["adapter"], send_stream=stream)

    async def _reflect(
        self, task: AdaptedTask, drafted: Drafted, lm: dspy.BaseLM, config: dict[str, Any], inputs: Values
    ) -> list[Values]:
        module = self._module
        call = self._call(task, drafted, inputs)
        strategy = repair if self._plan.repairs else module.chosen_strategy
        with dspy.context(trace=[]):  # Optimisers are to see one call, of the predictor that they know.
            outcome = await run(strategy, call, self._phases(task, drafted, lm, config))
        self._reflection = outcome.prediction.reflection
        if share := current_share():
            share.reflections.append((self._plan.name, self._reflection))
        values = _accepted(outcome, task, drafted)
        submitted = task.toolset.submitted(values) if task.toolset else {}
        await tell_winner(listeners_of(self._predictor), submitted | values)
        if values is outcome.candidates[0].values:
            return drafted.completions
        return [values, *drafted.completions[1:]]

    def _call(self, task: AdaptedTask, drafted: Drafted, inputs: Values) -> Call:
        module = self._module
        rules: dict[str, AnyRule] = module.rules.about(module.task)
        if module.verifier:
            rules = with_verifier(rules, Function(module.verifier, is_advice=True))
        for name, rule in rules.items():
            if isinstance(rule, Function):
                rules[name] = replace(rule, absent=self._plan.elsewhere)
        if task.toolset:
            rules = rules_of_turn(rules, task.toolset, task.bind(inputs), drafted.values, drafted.text)
        book = replace(module.rules, rules=rules)
        return Call(task, module.settings, inputs, same=module.same, tools=module.tools, book=book)

    def _phases(self, task: AdaptedTask, drafted: Drafted, lm: dspy.BaseLM, config: dict[str, Any]) -> Phases:
        """A phase with no model of its own has the predictor's, and its options."""
        module = self._module
        config = {name: value for name, value in config.items() if name not in _OF_ONE_REQUEST}
        critique, revise = (
            phase if phase.lm else evolve(phase, lm=lm, config=config | phase.config)
            for phase in (module.critique, module.revise)
        )
        draft = OwnDraft.of(module.initial, task, drafted, lm, config)
        return Phases(draft, critique, revise, module.program, module.repair, module.probe, module.pick)


def _accepted(outcome: Outcome, task: AdaptedTask, drafted: Drafted) -> Values:
    """With no answer to give, the caller gets the error that the plain predictor would have raised."""
    winner = outcome.winner
    repeats = task.toolset and NO_REPEAT in winner.broken
    if winner.values is None or repeats:
        if drafted.error:
            raise drafted.error
        winner = outcome.candidates[0]
    require_rules(winner, outcome.prediction, even_in_a_run=bool(task.toolset))
    return winner.values or drafted.completions[0]
