"""The paper's cycle, over one transcript that only grows."""

from rrs_program.search import Candidate, Search


async def cycle(search: Search) -> Candidate:
    """Draft. Then criticise and revise."""
    draft = await search.draft()  # P -> R0, A0
    critique = await search.critique(draft)  # P R0 A0 [CRITIQUE] -> C
    return await search.revise(critique)  # P R0 A0 [CRITIQUE] C [REVISE] -> R1, A1
