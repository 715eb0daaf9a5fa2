"""`RRSModule` for a chat: the same strategies, with a whole reply as its result."""

import re
from dataclasses import dataclass
from typing import Any

import dspy

from rrs_program import background
from rrs_program.api.phases import ChatCritique, ChatDraft, ChatRevision
from rrs_program.api.strategy import for_chat, unless_draft_is_final, was_filtered
from rrs_program.api.task import Chat, wants_json
from rrs_program.module import RRSModule
from rrs_program.rules.book import Rules
from rrs_program.search import Join, Strategy
from rrs_program.search.run import Outcome
from rrs_program.search.verdicts import require_rules
from rrs_program.settings import Settings
from rrs_program.signatures import BriefCorrection, InitialReasoning, wording
from rrs_program.strategies import draft_only, shorthand
from rrs_program.transcript import evolve
from rrs_program.writing.call import Call
from rrs_program.writing.candidate import Candidate
from rrs_program.writing.setup import Setup

CHAT = Chat()
_REVISE = "Now write your reply to the user again. Mend every real error that the review found."
_IN_FULL = (
    "They will see only this reply: write it in full, in the form that they asked for, and do not mention the review."
)
_SMALLEST_CYCLE = 64
_WORD = re.compile(r"\w+")


@dataclass(repr=False)
class Asked:
    """What one request makes of a strategy."""

    task: Chat
    settings: Settings
    strategy: Strategy
    watch: Any
    live: bool


class ChatModule(RRSModule):
    def __init__(self, like: RRSModule, rules: Rules | None = None):
        super().__init__()
        # A client counts on all its tokens for a long reply.
        self.initial = ChatDraft(like.settings.updated(whole_draft=True, exit_at=None))
        self.initial.setup = Setup(CHAT)
        self.critique = ChatCritique()
        self.critique.lm = like.critique.lm
        self.revise = ChatRevision()
        self.program = like.program
        self.repair = like.repair
        self.probe = like.probe
        self.pick = like.pick
        self.rules = rules
        self.rules.require_fit(CHAT)
        self.tools = like.tools
        self.strategy = like.strategy

        # The default wordings ask for steps and for brevity, which are for the client to choose.
        draft = wording(like.initial.signature)
        if draft == wording(InitialReasoning):
            draft = ""
        revision = wording(like.revise.signature)
        if revision == wording(BriefCorrection):
            revision = _REVISE
        self.initial.signature = self.initial.signature.with_instructions(draft)
        self.critique.signature = like.critique.signature
        self.revise.signature = self.revise.signature.with_instructions(f"{revision} {_IN_FULL}".strip())
        for name in ("initial", "critique", "revise"):
            getattr(self, name).demos = getattr(like, name).demos

    @property
    def chosen_strategy(self) -> Strategy:
        return self._strategy_for(self.settings)

    def strategy_within(self, limit: int | None, has_tools: bool) -> Strategy:
        if limit is not None and limit < _SMALLEST_CYCLE:
            return draft_only
        if has_tools:  # Only the first draft may call one, so it must not lose a race.
            return self._strategy_for(self.settings.model_copy(update={"race": 1}))
        return self.chosen_strategy

    def _strategy_for(self, settings: Settings) -> Strategy:
        if self.rules:
            return self.strategy or shorthand.strategy_for(settings, has_verifier=False, has_rules=True)
        return self.strategy or for_chat(settings)

    def settings_for(self, system: list[str], limit: int | None) -> Settings:
        """The client's limit can lower the budget, and bounds all branches together."""
        own = self.settings
        messages = filter(None, (own.system, *system))
        changes: dict[str, Any] = {"system": "\n\n".join(messages) or None}
        if limit is not None:
            changes["budget"] = min(limit, own.budget)
            changes["total_budget"] = min(limit, own.total_budget or limit)
        return own.model_copy(update=changes)

    async def aforward(self, **inputs: Any) -> dspy.Prediction:
        asked: Asked = inputs.pop("asked")
        call = Call(asked.task, asked.settings, inputs, tools=self.tools, book=self.rules)
        call.watch = asked.watch
        call.live = asked.live
        outcome = await self.follow(unless_draft_is_final(asked.strategy), call)
        author = outcome.winner
        is_filtered = was_filtered(author) and author.phase == "draft"
        if not is_filtered:
            require_rules(outcome.winner, outcome.prediction)
            author = await _choose_reply(outcome)
        values = author.values or {"reply": "", "cut_off": outcome.candidates[0].cut_off}
        return outcome.prediction.copy(
            reply=values["reply"],
            cut_off=values.get("cut_off", False),
            calls=values.get("calls"),
            is_filtered=is_filtered,
            written_by=(author.round, author.fork, author.phase),
        )


async def _choose_reply(outcome: Outcome) -> Candidate:
    """Whose words give the winning answer to the client."""
    draft = outcome.candidates[0]
    winner = outcome.winner
    if winner.call.rules and winner.phase != "program":  # They are about the words.
        return winner
    has_nothing_to_add = not (draft.cut_off or _mends_words(winner, draft)) or winner.phase == "critique"
    if not outcome.prediction.reflection.changed and has_nothing_to_add and draft.phase != "program":
        return draft  # A revision that agrees tends to say little more than that.
    if winner.phase == "program" and winner.answered:
        return await background.in_thread(_in_words, winner, outcome.candidates[1:])
    return winner


def _mends_words(revision: Candidate, draft: Candidate) -> bool:
    """Whether it writes the draft again after a finding. The error may have been in any part, not the last answer."""
    drafted = set(_WORD.findall(draft.solution.lower()))
    repeated = drafted.intersection(_WORD.findall(revision.solution.lower()))
    return revision.sound is False and 3 * len(repeated) >= 2 * len(drafted)


def _in_words(program: Candidate, others: list[Candidate]) -> Candidate:
    """A draft that agrees with the program, or else the program and its answer."""
    join = Join(program)
    for other in others:
        if other.phase != "program" and join.alike(other, program):
            return other
    if wants_json(program.call.task.format):
        return program
    assert program.values
    return evolve(program, values=program.values | {"reply": f"{program.solution}\n\n{program.values['reply']}"})
