"""The reflective cycle, over one transcript that only grows.

P                                   -> R0, A0     initial reasoning
P R0 A0 [CRITIQUE]                  -> C          self-diagnosis
P R0 A0 [CRITIQUE] C [REVISE]       -> R1, A1     self-correction
"""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import dspy

from rrs_program.reflect.cycle import Cycle, Path, Same, Verifier
from rrs_program.reflect.forks import Round
from rrs_program.reflect.join import Ballot
from rrs_program.settings import FOCUSES, Settings
from rrs_program.tasks.task import Task
from rrs_program.transcript import excerpt
from rrs_program.writing.phase import wait
from rrs_program.writing.phases import Critique, Draft, Revision


class RRSModule(dspy.Module):
    """Draft an answer, criticise the draft, and revise it.

        rrs = RRSModule("problem -> answer", budget=8192)
        result = rrs(problem="What is 17 * 23?")
        result.answer, result.reflection.initial_answer, result.reflection.critique

    The outputs are None if no phase gave a readable answer; `result.reflection.notes` says why.

    Args:
        signature: Any DSPy signature with text or JSON inputs.
        budget: The tokens that one path through the cycle may generate, forced answers included.
        shares: The parts of it for draft, critique and revision. What a phase leaves rolls forward.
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
        verifier: `verifier(inputs, prediction)` gives a bool or a `Check`. An answer that fails never replaces one
            that passes, and the findings go to the critic.
        same: `same(a, b)` says whether two answers agree. With several outputs, each is a dict of them.
    """

    def __init__(
        self,
        signature: str | type[dspy.Signature] = "problem -> answer",
        *,
        budget: int = 8192,
        shares: tuple[float, float, float] = (0.7, 0.1, 0.2),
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
        verifier: Verifier | None = None,
        same: Same | None = None,
        callbacks: list[Any] | None = None,
    ):
        options = {
            name: value for name, value in locals().items() if name in Settings.model_fields and value is not None
        }
        super().__init__(callbacks)
        self.task, self.verifier, self.same = Task(signature), verifier, same
        self.initial = Draft(Settings().updated(**options))
        self.critique = Critique()
        self.revise = Revision()
        self._warn_of_free_text()

    @property
    def signature(self) -> type[dspy.Signature]:
        return self.task.signature

    @property
    def settings(self) -> Settings:
        return self.initial.settings

    def with_options(self, signature: str | type[dspy.Signature] | None = None, **options: Any) -> "RRSModule":
        """A copy with the same wording, and another signature or other options."""
        module: RRSModule = self.deepcopy()
        module.task = self.task if signature is None else Task(signature)
        module.verifier, module.same = options.pop("verifier", self.verifier), options.pop("same", self.same)
        module.initial.settings = self.settings.updated(**options)
        module._warn_of_free_text()
        return module

    def to_sglang(self, lm: dspy.LM | None = None) -> Any:
        """The current wording and settings as an `sgl.function`, for SGLang's frontend."""
        from rrs_program.integrations.frontend import export

        return export(self, lm)

    def forward(self, **inputs: Any) -> dspy.Prediction:
        return wait(self.aforward(**inputs))

    async def aforward(self, **inputs: Any) -> dspy.Prediction:
        cycle = Cycle(self.task, self.settings, inputs, self.verifier, self.same)
        first = standing = await cycle.draft(self.initial)
        for number in range(self.settings.rounds):
            before = standing
            branch = partial(self._branch, cycle, standing, number)
            standing = await Round(cycle, standing, number).play(branch, partial(cycle.draft, self.initial, number))
            if self.settings.rounds > 1 and not await cycle.differ(before, standing):
                cycle.stopped = f"round {number + 1} left the answer unchanged ({cycle.stopped})"
                break
        return await cycle.result(first, standing)

    async def _branch(self, cycle: Cycle, standing: Ballot, number: int, fork: int, most: int | None) -> Ballot:
        """Criticise the standing answer, and revise it."""
        settings, draft = self.settings, standing.source.end
        critique_mark, revision_mark = settings.marks(number)
        place = cycle.place(
            transcript=draft.transcript, fork=fork, round=number, remarks=_remarks(settings, standing, fork)
        )
        seen = {"problem": cycle.problem, "draft": excerpt(draft.text)}

        critique = None
        if settings.cycle != "direct-revision":
            part = most and int(most * settings.shares[1] / sum(settings.shares[1:]))
            critique = await cycle.run(self.critique, replace(place, mark=critique_mark, most=part), **seen)
            kept = Path(replace(draft, transcript=critique.transcript), standing.source.values, "critique", critique)
            if critique.skipped:
                return Ballot(None, None, kept)
            if settings.cycle == "critique-only" or (kept.sound and standing.holds):
                return replace(standing, source=kept)
            most = most and most - (critique.transcript.spent - draft.transcript.spent)
            place = replace(place, transcript=critique.transcript, remarks=())

        seen["critique"] = excerpt(critique.text) if critique else ""
        revision = await cycle.run(self.revise, replace(place, mark=revision_mark, most=most), **seen)
        return await cycle.ballot(Path(revision, revision.values, "revision", critique))

    def _warn_of_free_text(self) -> None:
        votes = self.settings.forks > 1 or self.settings.rounds > 1 or self.settings.adaptive
        if votes and self.task.has_free_text and not (self.same or self.verifier):
            warnings.warn(
                "Free text seldom agrees to the letter, so the join will mostly take the first branch: "
                "give RRSModule `same=` or `verifier=`.",
                stacklevel=4,
            )


def _remarks(settings: Settings, standing: Ballot, fork: int) -> tuple[str, ...]:
    focus = settings.focus[fork % len(settings.focus)] if settings.focus else ""
    finding = ""
    if (check := standing.check) is not None and standing.answer is not None and (check.feedback or not check):
        finding = f"An outside check {'passed' if check else 'failed'} this answer. {excerpt(check.feedback, 3000)}"
    return FOCUSES.get(focus, focus), finding.strip()
