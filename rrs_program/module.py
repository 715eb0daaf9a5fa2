"""The reflective cycle, over one transcript that only grows.

P                                   -> R0, A0     initial reasoning
P R0 A0 [CRITIQUE]                  -> C          self-diagnosis
P R0 A0 [CRITIQUE] C [REVISE]       -> R1, A1     self-correction
"""

import copy
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import dspy

from rrs_program.reflect import auto
from rrs_program.reflect.consult import consulted
from rrs_program.reflect.race import first_draft
from rrs_program.reflect.result import result
from rrs_program.reflect.rounds import in_rounds
from rrs_program.settings import Evidence, Settings
from rrs_program.tasks import Task, Verifier, task_for_signature
from rrs_program.tasks.voting import voted_part
from rrs_program.writing.candidate import Call, Candidate, Same
from rrs_program.writing.phases import Critique, Draft, Revision
from rrs_program.writing.setup import Setup
from rrs_program.writing.streaming import wait
from rrs_program.writing.tools import Tool, Toolbox


class RRSModule(dspy.Module):
    """Draft an answer, criticise the draft, and revise it.

        rrs = RRSModule("problem -> answer", budget=8192)
        result = rrs(problem="What is 17 * 23?")
        result.answer, result.reflection.initial_answer, result.reflection.critique

    The outputs are None if no phase gave a readable answer; `result.reflection.notes` says why. The three phases
    are predictors, so `rrs.critique.lm = other` gives the critique to another model, and a call takes `lm=` and
    `config=`.

    Args:
        signature: Any DSPy signature with text or JSON inputs. A `dspy.History` input becomes earlier turns.
        budget: The tokens that one path through the cycle may generate, forced answers included.
        shares: The parts of it for draft, critique and revision, as the paper's (0.7, 0.1, 0.2). What a phase leaves
            rolls forward. By default the draft may take it all, and the other two divide the rest.
        placement: `turn`, the default, gives each cue as a user's turn; `inline` continues the model's own reply.
        reopen_thinking: Whether a thinking model thinks again after each cue. By default it does not.
        cycle: `full`, or one of the paper's ablations: `critique-only` and `direct-revision`.
        forks: The critique-and-revision branches that run at once on the draft. Their answers vote.
        focus: What each fork's critique looks for: `logic`, `calculation`, `constraints`, `omissions` or your own
            sentences, dealt out in turn. True means those four.
        rounds: The most times to criticise and revise. It ends sooner when the answer stops changing.
        adaptive: Revise only if the critique finds an error, and change the answer only with support.
        max_votes: In adaptive mode, the most answers to gather in a round, the draft's included.
        total_budget: The tokens that all branches together may generate.
        system: The system message.
        vote_on: The output, or outputs, by which answers are compared. By default, all of them.
        verifier: `verifier(inputs, prediction)` gives a bool, a score, a `Check`, or a `dspy.Prediction` with `score`
            and `feedback`. An answer that fails never replaces one that passes, and after that the highest score wins.
            The findings go to the critic.
        threshold: The score that is good enough: it passes, and ends the rounds and the adaptive vote. Without one,
            a score passes from 1.
        verifier_timeout: The seconds after which a verifier that has not returned fails the answer.
        same: `same(a, b)` says whether two answers agree. With several outputs to compare, each is a dict of them.
        when: `always` is the paper's cycle. `unsure` reflects only if the draft fails its verifier or, where there is
            none, if its confidence is below `min_confidence`.
        evidence: Steps to take in order, until the answer is settled: `program` (the critic solves the problem in
            Python, in the sandbox), `program-for-data` (the same, unless the draft's answer is prose), `critique` (and
            revision), `draft` (a fresh one) and `thinking` (a fresh draft with a hybrid model's thinking on).
        tools: What the critic may call: functions, `dspy.Tool`s, and `"python"` for the sandbox.
        whole_draft: With `shares`, whether a draft may go on past its own, to the end of the budget.
        exit_at: A draft stops thinking once a probe's answer has this probability a token.
        race: The drafts to write at once. The first that ends well is taken, and the others are aborted.
    """

    verifier: Verifier | None = None
    same: Same | None = None
    tools: Toolbox | None = None
    _posed: Task | None = None

    def __init__(
        self,
        signature: str | type[dspy.Signature] = "problem -> answer",
        *,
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
        options = {
            name: value for name, value in locals().items() if name in Settings.model_fields and value is not None
        }
        super().__init__(callbacks)
        self.initial = Draft(Settings().updated(**options))
        self.initial.setup = Setup(task_for_signature(signature))
        self.verifier = verifier
        self.same = same
        self.tools = Toolbox(tools) if tools else None
        self.critique = Critique()
        self.revise = Revision()
        self._check_votes()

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
        module = cls(signature, **options)
        module.critique.lm = critic_lm
        given = module.settings.model_dump(include=options.keys() & Settings.model_fields.keys())
        return module.made_auto(**given)

    def made_auto(self, verified: bool = False, **options: Any) -> "RRSModule":
        """A copy with the same wording and the strategy of `auto`. `verified` promises a verifier that is set later."""
        verified, helped = verified or bool(self.verifier), bool(self.tools or self.critique.lm)
        chosen = auto.choose(self.task, self.settings, verified=verified, compared=bool(self.same), helped=helped)
        return self.with_options(**chosen | options)

    @property
    def plan(self) -> str:
        """The strategy, in words."""
        return auto.in_words(self.settings, bool(self.verifier))

    async def aforward(self, **inputs: Any) -> dspy.Prediction:
        self.initial.setup.require(self._functions)
        with Call(self.task, self.settings, inputs, self.verifier, self.same, self.tools) as call:
            draft = await first_draft(self, call.start())  # P -> R0, A0. By default, `self.initial.extend`.
            final = await in_rounds(self, draft)  # Runs `self.branch` for each fork and round: by default, once.
            return await result(draft, final)

    async def branch(self, draft: Candidate) -> Candidate:
        """Criticise a draft, and revise it."""
        if self.settings.cycle == "direct-revision":
            return await self.revise.extend(draft)
        critique = await self.critique.extend(draft)  # P R0 A0 [CRITIQUE] -> C
        critique = await consulted(self.critique, critique)  # If it calls a tool.
        if self.settings.cycle == "critique-only" or critique.skipped or (critique.sound and critique.holds):
            return critique
        return await self.revise.extend(critique)  # P R0 A0 [CRITIQUE] C [REVISE] -> R1, A1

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
        self.initial.setup = replace(self.initial.setup, task=task_for_signature(signature))

    @property
    def settings(self) -> Settings:
        return self.initial.settings

    def with_options(self, signature: str | type[dspy.Signature] | None = None, **options: Any) -> "RRSModule":
        """A copy with the same wording, and another signature or other options."""
        module: RRSModule = self.deepcopy()
        module.initial.setup = module.initial.setup.without_awaiting(options)
        if signature is not None:
            module.signature = signature
        module.verifier = options.pop("verifier", self.verifier)
        module.same = options.pop("same", self.same)
        if "tools" in options:
            tools = options.pop("tools")
            module.tools = Toolbox(tools) if tools else None
        module.initial.settings = self.settings.updated(**options)
        module._check_votes()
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
        if name in ("verifier", "same", "tools") and "initial" in vars(self):
            self.initial.setup = replace(self.initial.setup, given=self._functions)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if task := self.__dict__.pop(
            "task", None
        ):  # Formats 1 and 2 kept it here, and in 1 one class served every task.
            task = task_for_signature(task.signature) if type(task) is Task else task
            self.initial.setup = Setup(task, self._functions)

    @property
    def _functions(self) -> frozenset[str]:
        names = [name for name in ("verifier", "same") if getattr(self, name)]
        tools = self.tools.functions if self.tools else {}
        return frozenset([*names, *(f"tools:{name}" for name in tools)])

    def _check_votes(self) -> None:
        """Refuse a `vote_on` that names no output, and warn of idle tools and of outputs that will not agree."""
        steps = self.settings.evidence
        if self.tools and steps and "critique" not in steps:
            warnings.warn("Only a critique calls tools, and `evidence` has none.", stacklevel=4)
        voted = voted_part(self.task, self.settings.vote_on)
        votes = self.settings.forks > 1 or self.settings.rounds > 1 or self.settings.adaptive
        votes = votes or len(self.settings.evidence) > 1
        if votes and voted.has_free_text and not (self.same or self.verifier):
            narrower = "`vote_on=`, " if len(self.task.outputs) > 1 and not self.settings.vote_on else ""
            warnings.warn(
                "Free text seldom agrees to the letter, so the join will mostly take the first branch: "
                f"give RRSModule {narrower}`same=` or `verifier=`, or type the output, as with `Literal`.",
                stacklevel=4,
            )
