"""No reflection: the control for every other strategy."""

from rrs_program.search import Candidate, Search


async def draft_only(search: Search) -> Candidate:
    """Draft, and do not reflect."""
    draft = await search.draft()
    search.explain("reflection is off")
    return draft
