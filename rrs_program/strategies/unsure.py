"""Spend nothing on a draft that is beyond doubt."""

from rrs_program.search import MOST_ALONE, Candidate, Search
from rrs_program.strategies.stages import Stage, described, plan_of


def if_unsure(stage: Stage, min_confidence: float, *, has_verifier: bool) -> Stage:
    """`has_verifier` says whether there will be one, which the plan depends on."""

    @described(_describe(stage, min_confidence, has_verifier))
    async def gated(search: Search, draft: Candidate) -> Candidate:
        if draft.passed:
            search.explain("the draft passed the verifier")
            return draft
        if draft.holds:
            confidence = await search.confidence(draft) or 0.0
            if confidence >= min_confidence:
                search.explain(f"the draft is sure enough, at {confidence:.2f}")
                return draft
        return await stage(search, draft)

    return gated


def _describe(stage: Stage, min_confidence: float, has_verifier: bool) -> str:
    if has_verifier:
        doubt = "the draft fails its verifier"
    elif min_confidence > MOST_ALONE:  # No draft is that sure.
        return plan_of(stage)
    elif min_confidence:
        doubt = f"its confidence is below {min_confidence:g}"
    else:
        doubt = "the draft has no answer"
    return f"stop, unless {doubt}. In that case, {plan_of(stage)}"
