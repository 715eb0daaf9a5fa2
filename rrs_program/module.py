"""`RRSModule`: a signature, the predictors that write its phases, and a strategy that says which of them run."""

import copy
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import dspy

from rrs_program.migrations.modules import patch_dspy_load_state
from rrs_program.rules.book import Rulebook, Rules
from rrs_program.sandbox.interpreter import why_unavailable
from rrs_program.search import Strategy
from rrs_program.search.phases import Phases
from rrs_program.search.run import Outcome, run
from rrs_program.search.verdicts import require_rules
from rrs_program.settings import Evidence, Settings
from rrs_program.strategies import auto, shorthand
from rrs_program.strategies.stages import plan_of
from rrs_program.tasks import Task, Verifier, task_for_signature
from rrs_program.tasks.paths import type_at
from rrs_program.tasks.voting import voted_part
from rrs_program.writing.call import Call, Same
from rrs_program.writing.listeners import listeners_of, patch_dspy_listeners, tell_winner
from rrs_program.writing.phases import Critique, Draft, Revision
from rrs_program.writing.pick import Pick
from rrs_program.writing.probe import Probe
from rrs_program.writing.program import Program
from rrs_program.writing.repair import Repair
from rrs_program.writing.setup import Setup
from rrs_program.writing.streaming import WINNER, wait
from rrs_program.writing.tools import Tool, Toolbox

_FUNCTIONS = ("strategy", "verifier", "same")
_LATER_PREDICTORS = {"program": Program, "repair": Repair, "probe": Probe, "pick": Pick}

patch_dspy_load_state(tuple(_LATER_PREDICTORS.values()))
patch_dspy_listeners()


class RRSModule(dspy.Module):
    """Draft an answer, criticise the draft, and revise it.

        rrs = RRSModule("problem -> answer", budget=8192)
        result = rrs(problem="What is 17 * 23?")
        result.answer, result.reflection.initial_answer, result.reflection.critique

    The outputs are None if no phase gave a readable answer; `result.reflection.notes` says why. The phases are
    predictors, so `rrs.critique.lm = other` gives the critique to another model, and a call takes `lm=` and `config=`.

    Args:
        signature: Any DSPy signature. A `dspy.History` input becomes earlier turns.
        strategy: An async function from a `Search` to the winning `Candidate`. By default, the paper's cycle.
        budget: The tokens that one path through the cycle may generate, forced answers included.
        total_budget: The tokens that all branches together may generate.
        shares: The parts of the budget for draft, critique and revision, as the paper's (0.7, 0.1, 0.2). What a phase
            leaves rolls forward. By default the draft may take it all, and the other two divide the rest.
        whole_draft: With `shares`, whether a draft may go on past its own, to the end of the budget.
        exit_at: A draft stops thinking once a probe's answer has this probability a token.
        placement: `turn`, the default, gives each cue as a user's turn; `inline` continues the model's own reply.
        reopen_thinking: Whether a thinking model thinks again after each cue. By default it does not.
        system: The system message.
        rules: What the answer must hold to, as a list or by name: functions as `verifier`, those of
            `rrs_program.rules`, sentences for the model to judge, and `"auto"` for those that it picks from the
            request. Unless a strategy is given, a broken rule is repaired, and nothing else is.
        on_fail: If a rule that is code stays broken: `raise` a `RulesBroken`, or return the `best` attempt.
        keep: Outputs that stay as the draft gave them. Dotted paths reach inside one.
        probe_threshold: A sentence with no threshold of its own is broken where the model gives it less than this.
        verifier: `verifier(inputs, prediction)` gives a bool, a score, a `Check`, or a `dspy.Prediction` with `score`
            and `feedback`. An answer that fails never replaces one that passes, and after that the highest score wins.
            The findings go to the critic.
        threshold: The score that is good enough: it passes, and ends the rounds and the adaptive vote. Without one,
            a score passes from 1.
        verifier_timeout: The seconds after which a verifier that has not returned fails the answer.
        vote_on: The output, or outputs, by which answers are compared. By default, all of them.
        same: `same(a, b)` says whether two answers agree. With several outputs to compare, each is a dict of them.
        tools: What the critic may call: functions, `dspy.Tool`s, and `"python"` for the sandbox.

    In place of a `strategy`, these are shorthand for RRS's own:
        cycle: `full`, or one of the paper's ablations: `critique-only` and `direct-revision`.
        forks: The critique-and-revision branches that run at once on the draft. Their answers vote.
        focus: What each fork's critique looks for: `logic`, `calculation`, `constraints`, `omissions` or your own
            sentences, dealt out in turn. True means those four.
        rounds: The most times to criticise and revise. It ends sooner when the answer stops changing.
        adaptive: Revise only if the critique finds an error, and change the answer only with support.
        max_votes: In adaptive mode, the most answers to gather in a round, the draft's included.
        when: `always` is the paper's cycle. `unsure` reflects only if the draft fails its verifier or, where there is
            none, if its confidence is below `min_confidence`.
        evidence: Steps to take in order, until the answer is settled: `program` (the critic solves the problem in
            Python, in the sandbox), `program-for-data` (the same, unless the draft's answer is prose), `critique` (and
            revision), `draft` (a fresh one), `retry` (the same, told what failed) and `thinking` (a fresh draft with a
            hybrid model's thinking on). `program-first` tries a program before the draft, where that may be enough.
        race: The drafts to write at once. The first that ends well is taken, and the others are aborted.
    """

    strategy: Strategy | None = None
    verifier: Verifier | None = None
    same: Same | None = None
    tools: Toolbox | None = None
    _posed: Task | None = None

    def __init__(
        self,
        signature: str | type[dspy.Signature] = "problem -> answer",
        *,
        strategy: Strategy | None = None,
        rules: Rules | Rulebook | None = None,
        on_fail: Literal["raise", "best"] | None = None,
        keep: str | Sequence[str] | None = None,
        probe_threshold: float | None = None,
        budget: int = 8192,
        shares: tuple[float, float, float] | None = None,
        placement: Literal["inline", "turn"] | None = None,
        reopen_thinking: bool | None = None,
        cycle: Literal["full", "critique-only", "direct-revision"] = "full",
        forks: int = 1,
        focus: bool | str | Sequence[str] = False,
        rounds: int = 1,
        adaptive: bool = False,
        max_votes: int = 16,
        total_budget: int | None = None,
        system: str | None = None,
        vote_on: str | Sequence[str] | None = None,
        verifier: Verifier | None = None,
        threshold: float | None = None,
        verifier_timeout: float | None = None,
        same: Same | None = None,
        when: Literal["always", "unsure"] = "always",
        min_confidence: float = 0.9,
        evidence: Evidence | Sequence[Evidence] = (),
        tools: Sequence[Tool] = (),
        whole_draft: bool | None = None,
        exit_at: float | None = None,
        race: int = 1,
        callbacks: list[Any] | None = None,
    ):
        super().__init__(callbacks)
        options = {
            "budget": budget,
            "shares": shares,
            "placement": placement,
            "reopen_thinking": reopen_thinking,
            "cycle": cycle,
            "forks": forks,
            "focus": focus,
            "rounds": rounds,
            "adaptive": adaptive,
            "max_votes": max_votes,
            "total_budget": total_budget,
            "system": system,
            "vote_on": vote_on,
            "threshold": threshold,
            "verifier_timeout": verifier_timeout,
            "when": when,
            "min_confidence": min_confidence,
            "evidence": evidence,
            "whole_draft": whole_draft,
            "exit_at": exit_at,
            "race": race,
            "on_fail": on_fail,
            "keep": keep,
            "probe_threshold": probe_threshold,
        }
        given = {name: value for name, value in options.items() if value is not None}
        self.initial = Draft(Settings().updated(**given))
        self.initial.setup = Setup(task_for_signature(signature))
        self.critique = Critique()
        self.revise = Revision()
        self.program = Program()
        self.repair = Repair()
        self.probe = Probe()
        self.pick = Pick()
        self.rules = rules
        self.strategy = strategy
        self.verifier = verifier
        self.same = same
        self.tools = Toolbox(tools) if tools else None
        self._check_options()

    @classmethod
    def auto(
        cls,
        signature: str | type[dspy.Signature] = "problem -> answer",
        *,
        critic_lm: dspy.BaseLM | None = None,
        **options: Any,
    ) -> "RRSModule":
        """A module with the strategy that measured best for such a task. An option that you give replaces its choice.

        rrs = RRSModule.auto("question -> answer: int", budget=2048)
        print(rrs.plan)
        """
        auto.refuse_strategy(options)
        module = cls(signature, **options)
        module.critique.lm = critic_lm
        given = module.settings.model_dump(include=options.keys() & Settings.model_fields.keys())
        if "rules" in options:
            given["rules"] = module.rules
        return module.made_auto(**given)

    def made_auto(self, verified: bool = False, **options: Any) -> "RRSModule":
        """A copy with the same wording and the strategy of `auto`. `verified` promises a verifier that is set later."""
        auto.refuse_strategy(options)
        has_rules: bool | None = bool(self.rules.rules) or None
        if "rules" in options:
            has_rules = bool(Rulebook.of(options["rules"]))
        chosen = auto.choose(
            self.task,
            self.settings,
            has_verifier=verified or bool(self.verifier),
            has_same=bool(self.same),
            critic_has_help=bool(self.tools or self.critique.lm),
            has_own_tools=bool(self.tools and self.tools.has_own),
            has_rules=has_rules,
        )
        return self.with_options(**chosen | options)

    @property
    def plan(self) -> str:
        """The strategy, in words."""
        settings = self.settings
        sentences = [plan_of(self.chosen_strategy)]
        if not settings.drafts_whole:
            sentences.append(f"A draft may take {settings.draft_share:.0%} of the budget.")
        if settings.exit_at:
            sentences.append(f"A draft ends any thinking at a probe of {settings.exit_at:g}.")
        if self.outline.programs and not self.strategy and why_unavailable():
            sentences.append(f"No program runs here: {why_unavailable()}.")
        return " ".join(sentences)

    @property
    def chosen_strategy(self) -> Strategy:
        """The one that was given, or else the one that the keywords stand for."""
        return self.strategy or shorthand.strategy_for(self.settings, bool(self.verifier), bool(self.rules))

    @property
    def outline(self) -> shorthand.Outline:
        return shorthand.outline_for(self.settings, self.strategy, bool(self.rules))

    async def aforward(self, **inputs: Any) -> dspy.Prediction:
        self.require_functions()
        call = Call(self.task, self.settings, inputs, self.verifier, self.same, self.tools, self.rules)
        outcome = await self.follow(self.chosen_strategy, call)
        require_rules(outcome.winner, outcome.prediction)
        values = {name: outcome.prediction[name] for name in self.final_outputs}
        await tell_winner(listeners_of(self), values)
        await tell_winner(listeners_of(self.revise), {WINNER: outcome.winner.answer})
        return outcome.prediction

    def require_functions(self) -> None:
        """Refuse to run without a function that the module had when it was saved."""
        self.initial.setup.require(self._functions)

    @property
    def final_outputs(self) -> list[str]:
        """Those that a stream's listener may name."""
        return list(self.task.outputs)

    async def follow(self, strategy: Strategy, call: Call) -> Outcome:
        call.needs_logprobs = self.needs_logprobs
        phases = Phases(self.initial, self.critique, self.revise, self.program, self.repair, self.probe, self.pick)
        return await run(strategy, call, phases)

    @property
    def needs_logprobs(self) -> bool:
        return self.outline.weighs_confidence or self.settings.exit_at is not None

    def named_parameters(self) -> list[tuple[str, Any]]:
        """Without the later predictors that it has no use for, so that no optimiser spends its trials on them."""
        outline = self.outline
        is_used = {
            "program": outline.programs,
            "repair": outline.repairs,
            "probe": self.rules.has_sentences,
            "pick": self.rules.picks,
        }
        return [(name, parameter) for name, parameter in super().named_parameters() if is_used.get(name, True)]

    def forward(self, **inputs: Any) -> dspy.Prediction:
        return wait(self.aforward(**inputs))

    @property
    def task(self) -> Task:
        return self._posed or self.initial.setup.task

    @property
    def signature(self) -> type[dspy.Signature]:
        return self.task.signature

    @signature.setter
    def signature(self, signature: str | type[dspy.Signature]) -> None:
        self.initial.setup = self.initial.setup.asking(signature)

    @property
    def rules(self) -> Rulebook:
        return self.initial.setup.book

    @rules.setter
    def rules(self, rules: Rules | Rulebook | None) -> None:
        self.initial.setup = replace(self.initial.setup, book=Rulebook.of(rules))

    @property
    def settings(self) -> Settings:
        return self.initial.settings

    def with_options(self, signature: str | type[dspy.Signature] | None = None, **options: Any) -> "RRSModule":
        """A copy with the same wording, and another signature or other options."""
        module: RRSModule = self.deepcopy()
        module.initial.setup = module.initial.setup.without_awaiting(options)
        if signature is not None:
            module.signature = signature
        if options.get("strategy"):  # It takes the place of whatever strategy the keywords have stood for.
            options = shorthand.DEFAULTS | options
        for name in _FUNCTIONS:
            setattr(module, name, options.pop(name, getattr(self, name)))
        module.rules = options.pop("rules", self.rules)
        if "tools" in options:
            tools = options.pop("tools")
            module.tools = Toolbox(tools) if tools else None
        module.initial.settings = self.settings.updated(**options)
        module._check_options()
        return module

    def to_sglang(self, lm: dspy.LM | None = None) -> Any:
        """The current wording and settings as an `sgl.function`, for SGLang's frontend."""
        from rrs_program.integrations.frontend import export

        return export(self, lm)

    def posed(self, task: Task, verifier: Verifier | None) -> "RRSModule":
        """For one problem. It has the very same predictors, so that an optimiser finds them in the trace."""
        module = copy.copy(self)
        module.__dict__.update(_posed=task, verifier=verifier)
        return module

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name in (*_FUNCTIONS, "tools", "rules") and "initial" in vars(self):
            self.initial.setup = replace(self.initial.setup, given=self._functions)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle may be from before a predictor, or from when the task was kept here."""
        super().__setstate__(state)
        for name, kind in _LATER_PREDICTORS.items():
            if name not in state:
                setattr(self, name, kind())
        task = self.__dict__.pop("task", None)
        if type(task) is Task:  # One class once served every task.
            task = task_for_signature(task.signature)
        if task:
            self.initial.setup = Setup(task, self._functions)

    @property
    def _functions(self) -> frozenset[str]:
        names = [name for name in _FUNCTIONS if getattr(self, name)]
        if self.tools:
            names += [f"tools:{name}" for name in self.tools.functions]
        return frozenset(names + [f"rules:{name}" for name in self.rules.functions])

    def _check_options(self) -> None:
        """Refuse what contradicts itself, and warn of idle tools and of outputs that will not agree."""
        if self.strategy is not None:
            shorthand.require_alone(self.strategy, self.settings)
        self.rules.require_fit(self.task)
        for path in self.settings.keep:
            type_at(self.task.outputs, path)
        if self.tools and not self.strategy and not self.outline.reflects:
            warnings.warn("Only a critique calls tools, and this strategy has none.", stacklevel=4)
        voted = voted_part(self.task, self.settings.vote_on)
        if self.outline.votes and voted.has_free_text and not (self.same or self.verifier or self.rules):
            options = "`same=` or `verifier=`"
            if len(self.task.outputs) > 1 and not self.settings.vote_on:
                options = f"`vote_on=`, {options}"
            warnings.warn(
                "Free text seldom agrees to the letter, so the join will mostly take the first branch: "
                f"give RRSModule {options}, or type the output, as with `Literal`.",
                stacklevel=4,
            )
