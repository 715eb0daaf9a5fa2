"""A vote of independent drafts: the cheapest thing that could explain a gain from forks."""

import math

from rrs_program.search import Candidate, Search

MOST_VOTES = 16


async def majority(search: Search) -> Candidate:
    """Write as many drafts as fit in the total budget, up to 16. Their answers vote."""
    drafts = [await search.draft()]
    while len(drafts) < MOST_VOTES and search.samples and search.spent:
        # A draft with less room than those before it took would only be cut off.
        usual = math.ceil(search.spent / len(drafts))
        async with search.forks() as forks:
            forks.start(search.draft, least=usual)
            fresh = await forks.collect()
        if not fresh or not fresh[0].tokens:
            break
        drafts += fresh
    winner = await search.vote(drafts)
    search.explain(f"a vote of {len(drafts)}")
    return winner
