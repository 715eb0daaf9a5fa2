"""Repeat a stage until the answer stops changing."""

from rrs_program.search import Candidate, Search
from rrs_program.strategies.stages import Stage, described, plan_of


def rounds(count: int, stage: Stage) -> Stage:
    @described(f"{plan_of(stage)}, for up to {count} rounds, until the answer stays the same")
    async def repeated(search: Search, standing: Candidate) -> Candidate:
        search.leave_room_for(rounds=count)
        for number in range(1, count + 1):
            before = standing
            standing = await stage(search, before)
            is_last = number == count
            invalid = _first_invalid(search, number - 1)
            if not is_last and not standing.answered and invalid:
                standing = invalid  # There is no answer to lose, and the next critic can be told what was wrong.
            elif not is_last and standing.good_enough:
                search.explain(f"round {number} ended with a score that is good enough")
                break
            elif not await search.differ(before, standing):
                _explain_no_change(search, number)
                break
        return standing

    return repeated


def _first_invalid(search: Search, round: int) -> Candidate | None:
    for candidate in search.candidates[1:]:
        if candidate.round == round and candidate.errors and candidate.phase != "critique":
            return candidate
    return None


def _explain_no_change(search: Search, number: int) -> None:
    why = f"round {number} left the answer unchanged"
    if search.explanation:
        why += f" ({search.explanation})"
    search.explain(why)
