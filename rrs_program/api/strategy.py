"""The endpoint's strategy: that of the keywords, but no vote is held on a reply that nothing could agree with."""

from rrs_program.api.task import Concluded, Json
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
    return isinstance(draft.answer, Concluded) or isinstance(draft.call.task.format, Json)
