"""`RRSModule` for a chat: the same cycle, with a whole reply as its result."""

from dataclasses import dataclass
from typing import Any

import dspy

from rrs_program.api.task import Chat, Concluded, Json
from rrs_program.engines import background
from rrs_program.module import RRSModule
from rrs_program.reflect.join import Join
from rrs_program.reflect.race import first_draft
from rrs_program.reflect.result import result
from rrs_program.reflect.rounds import in_rounds
from rrs_program.settings import Settings
from rrs_program.signatures import BriefCorrection, InitialReasoning, wording
from rrs_program.tasks import Format, Values
from rrs_program.transcript import evolve
from rrs_program.writing.candidate import Call, Candidate
from rrs_program.writing.generation import Generation
from rrs_program.writing.phases import Critique, Draft, Findings, FindingsWithVerdict, Revision
from rrs_program.writing.setup import Setup

CHAT = Chat()
_REVISE = "Now write your reply to the user again. Mend every real error that the review found."
_IN_FULL = (
    "They will see only this reply: write it in full, in the form that they asked for, and do not mention the review."
)
_SMALLEST_CYCLE = 64


class ChatDraft(Draft):
    async def compose(self, generation: Generation) -> None:
        generation.budget = generation.budget.whole().reserving(self.reserve(generation))
        await generation.write()
        prompt, form = generation.prompt, self.format(generation.candidate.call)
        begun = prompt.reply.removeprefix("```json").lstrip().startswith(("{", "[") if isinstance(form, Json) else "")
        if prompt.reply and begun and prompt.can_prefill:  # It needs no forcing, and a chat cannot go on.
            generation.budget = generation.budget.reserving(0)
            await self.go_on(generation)

    def needs_forcing(self, values: Values | None, cut_off: bool) -> bool:
        return values is None


class _Verdict(FindingsWithVerdict):
    def read(self, reply: str, cut_off: bool = False) -> Values | None:
        return super().read(reply) or Findings().read(reply)  # Without a verdict, the revision goes ahead.


class ChatCritique(Critique):
    """It gives a verdict, so that a sound reply stands. A small model that writes one again makes it worse."""

    def format(self, call: Call) -> Format:
        return super().format(call) if call.settings.adaptive else _Verdict()

    def reserve(self, generation: Generation) -> int:
        any_words_do = generation.prompt.replies_at_once and not generation.candidate.call.settings.adaptive
        return 0 if any_words_do else super().reserve(generation)


class ChatRevision(Revision):
    def concluded(
        self, candidate: Candidate, text: str, values: Values | None, cut_off: bool, errors: tuple[str, ...] = ()
    ) -> Candidate:
        """Half a revision must not replace a whole draft."""
        return super().concluded(candidate, text, None if values and values.get("cut_off") else values, cut_off, errors)

    def needs_forcing(self, values: Values | None, cut_off: bool) -> bool:
        return values is None and not cut_off

    def reserve(self, generation: Generation) -> int:
        return 0


@dataclass(repr=False)
class Asked:
    """What one request makes of a strategy."""

    task: Chat
    settings: Settings
    watch: Any
    live: bool


class ChatModule(RRSModule):
    def __init__(self, like: RRSModule, reflects: bool = True):
        super().__init__()
        self.tools, self.critique = like.tools, ChatCritique()
        self.critique.signature, self.critique.demos = like.critique.signature, like.critique.demos
        self.critique.lm = like.critique.lm
        # A client counts on all its tokens for a long reply.
        settings = like.settings.updated(whole_draft=True, exit_at=None)
        self.initial, self.revise = (
            ChatDraft(settings.model_copy(update={} if reflects else {"rounds": 0})),
            ChatRevision(),
        )
        self.initial.setup = Setup(CHAT)
        # The default wordings ask for steps and for brevity, which are for the client to choose.
        draft, revision = wording(like.initial.signature), wording(like.revise.signature)
        draft = "" if draft == wording(InitialReasoning) else draft
        revision = f"{_REVISE if revision == wording(BriefCorrection) else revision} {_IN_FULL}".strip()
        for ours, theirs, text in ((self.initial, like.initial, draft), (self.revise, like.revise, revision)):
            ours.signature, ours.demos = ours.signature.with_instructions(text), theirs.demos

    def settings_for(self, system: list[str], limit: int | None) -> Settings:
        """The client's limit can lower the budget, and bounds all branches together."""
        own = self.settings
        changes: dict[str, Any] = {"system": "\n\n".join(filter(None, (own.system, *system))) or None}
        if limit is not None:
            changes |= {"budget": min(limit, own.budget), "total_budget": min(limit, own.total_budget or limit)}
            changes |= {"rounds": 0} if limit < _SMALLEST_CYCLE else {}
        return own.model_copy(update=changes)

    async def aforward(self, **inputs: Any) -> dspy.Prediction:
        asked: Asked = inputs.pop("asked")
        with Call(asked.task, asked.settings, inputs, tools=self.tools) as call:
            call.watch, call.live = asked.watch, asked.live
            return await self._reply(call)

    async def _reply(self, call: Call) -> dspy.Prediction:
        draft = await first_draft(self, call.start())
        votes_only = call.settings.evidence and "critique" not in call.settings.evidence
        if votes_only and draft.answered and not _is_comparable(draft):
            final, call.stopped = draft, "the reply has no answer that another attempt could confirm"
        else:
            final = await in_rounds(self, draft)
        prediction = await result(draft, final)
        if not prediction.reflection.changed and (not draft.cut_off or final.phase == "critique"):
            final = draft  # A revision that agrees tends to say little more than that.
        elif final.phase == "program":
            final = await background.in_thread(_in_words, final)
        values = final.values or {"reply": "", "cut_off": draft.cut_off}
        return prediction.copy(
            reply=values["reply"],
            cut_off=values.get("cut_off", False),
            written_by=(final.round, final.fork, final.phase),
        )


def _is_comparable(draft: Candidate) -> bool:
    return isinstance(draft.answer, Concluded) or isinstance(draft.call.task.format, Json)


def _in_words(program: Candidate) -> Candidate:
    """A draft that agrees with the program, or else the program and its answer."""
    join = Join(program)
    agreeing = (each for each in program.call.candidates if each.phase != "program" and join.alike(each, program))
    assert program.values
    reply = program.values["reply"]
    reply = reply if isinstance(program.call.task.format, Json) else f"{program.solution}\n\n{reply}"
    return next(agreeing, None) or evolve(program, values=program.values | {"reply": reply})
