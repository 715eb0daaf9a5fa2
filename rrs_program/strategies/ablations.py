"""The paper's two ablations, each of which leaves out a phase."""

from rrs_program.search import Candidate, Search


async def critique_only(search: Search) -> Candidate:
    """Draft. Then criticise, and keep the draft's answer."""
    draft = await search.draft()
    return await search.critique(draft, verdict=False)


async def direct_revision(search: Search) -> Candidate:
    """Draft. Then revise, with no critique."""
    draft = await search.draft()
    return await search.revise(draft)
