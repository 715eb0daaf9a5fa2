"""The endpoint's strategy: that of the keywords, except for the drafts that reflection could do nothing for."""

from typing import Any, cast

from rrs_program.api.formats import Concluded
from rrs_program.api.phases import is_first
from rrs_program.api.task import wants_json
from rrs_program.engines.base import FILTERED
from rrs_program.search import Candidate, Search, Strategy
from rrs_program.settings import Settings
from rrs_program.strategies import shorthand
from rrs_program.strategies.stages import described, draft_then, plan_of


def for_chat(settings: Settings) -> Strategy:
    if shorthand.outline_for(settings, None).reflects:
        return shorthand.strategy_for(settings, has_verifier=False)
    drafting, stage = shorthand.stages_for(settings, has_verifier=False)

    @described(f"{plan_of(stage)}. A reply that concludes no answer stands as it is")
    async def if_comparable(search: Search, draft: Candidate) -> Candidate:
        if draft.answered and not _is_comparable(draft):
            search.explain("the reply has no answer that another attempt could confirm")
            return draft
        return await stage(search, draft)

    return draft_then(drafting, if_comparable)


def _is_comparable(draft: Candidate) -> bool:
    return isinstance(draft.answer, Concluded) or wants_json(draft.call.task.format)


def unless_draft_is_final(strategy: Strategy) -> Strategy:
    """The client must run the draft's tool calls first. What a provider's filter has stopped is not tried again."""

    async def guarded(search: Search) -> Candidate:
        watched = _Watched(search)
        try:
            winner = await strategy(cast(Search, watched))
        except* _DraftIsFinal:
            assert watched.final
            winner = watched.final
            search.explain("the provider's content filter stopped it" if was_filtered(winner) else "it calls a tool")
        return winner

    return guarded


def was_filtered(candidate: Candidate) -> bool:
    return any(step.finish_reason == FILTERED for steps in candidate.log for step in steps)


class _DraftIsFinal(Exception):
    """Ends any strategy at its first draft."""


class _Watched:
    def __init__(self, search: Search):
        self._search = search
        self.final: Candidate | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._search, name)

    async def draft(self, **options: bool) -> Candidate:
        draft = await self._search.draft(**options)
        if is_first(draft) and (was_filtered(draft) or "calls" in (draft.values or ())):
            self.final = draft
            raise _DraftIsFinal
        return draft
