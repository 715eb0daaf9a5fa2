"""Find the break with the rules, and mend only that. The cheapest move that can mend it comes first."""

from rrs_program.search import BUDGET_SPENT, FALSE_VALUE, Candidate, Search
from rrs_program.strategies.stages import described

_MOST_REWINDS = 24
_MOST_ATTEMPTS = 3


@described(
    "Draft, and stop if the rules hold. Otherwise rewind or edit the draft, and if that is not enough, "
    f"write what is at fault again, told what failed, up to {_MOST_ATTEMPTS} times."
)
async def repair(search: Search) -> Candidate:
    await search.pick_rules()
    draft = await search.draft(watch=True)
    latest = await patch(search, draft)
    best = latest if latest.improves_on(draft) else draft
    why = ""
    for number in range(_MOST_ATTEMPTS):
        if best.answered and not best.broken:
            break
        if number == 0:
            attempt = await search.rewrite(best, watch=True)
        else:  # The fault may lie in more than the parts that were blamed.
            attempt = await search.retry(latest if latest.answered and latest.broken else best, watch=True)
        if attempt.skipped in (BUDGET_SPENT, FALSE_VALUE):
            why = attempt.skipped
        if attempt.skipped:
            continue
        latest = await patch(search, attempt)
        if latest.improves_on(best):
            best = latest
    search.explain(_explain(draft, best, why))
    return best


async def patch(search: Search, candidate: Candidate) -> Candidate:
    """The moves that keep what was written."""
    for number in range(1, _MOST_REWINDS + 1):
        if not candidate.broken:
            return candidate
        rewound = await search.rewind(candidate, watch=number < _MOST_REWINDS)
        if rewound.skipped:
            break
        candidate = rewound
    edited = await search.edit(candidate)
    return candidate if edited.skipped else edited


def _explain(draft: Candidate, best: Candidate, why: str) -> str:
    if not best.answered:
        return why
    if not best.broken:
        return "the draft needs no repair" if best is draft else f"the {best.phase} mended the draft"
    failed = why or "no repair mended it"
    return f"{failed}, so the {'draft' if best is draft else 'best attempt'} stands"
