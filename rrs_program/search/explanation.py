"""Why an answer has won, in words."""

from collections.abc import Sequence

from rrs_program.search.join import Join
from rrs_program.writing.candidate import Candidate


def explain_vote(join: Join, winner: Candidate) -> str:
    """Empty if there was nothing to choose among."""
    votes = [vote for group in join.groups for vote in group]
    if not join.contenders:
        return explain_shortfall(winner, votes)
    if len(votes) == 1:
        return ""
    first, second = join.score
    if len(join.contenders) < len(join.groups) and not second:
        return "the verifier ranks this answer highest"
    if first > second:
        return f"this answer won the vote by {first} to {second}"
    return f"the vote was tied at {first}, and a tie goes to the earlier answer"


def explain_shortfall(best: Candidate, others: Sequence[Candidate], noun: str = "revision") -> str:
    """Why none of the later candidates could replace the best."""
    answers = [other for other in others if other.answered]
    if not answers:
        lack = "gave a readable answer"
    elif best.score is None or (best.passed and not any(other.passed for other in answers)):
        lack = "passed the verifier"
    else:
        lack = f"matched the score of {best.score:g}"
    return f"no {noun} {lack}, so the earlier answer stands"


def explain_winner(draft: Candidate, winner: Candidate, changed: bool) -> str:
    """For a strategy that has not said why."""
    if winner.skipped:
        return f"{winner.skipped}, so the earlier answer stands"
    if not winner.answered:
        return "there is no readable answer"
    if winner.phase == "critique" and winner.sound:
        return "the critique found nothing"
    if winner.phase == "critique":
        return "the answer was criticised, but not revised"
    if winner is draft and winner.passed:
        return f"the {draft.phase} passed the verifier"
    if winner is draft:
        return f"the {draft.phase} stands"
    author = "a fresh draft" if winner.phase == "draft" else f"the {winner.phase}"
    if winner.passed and not draft.passed:
        return f"{author} passed the verifier"
    if winner.rank > draft.rank:
        return f"{author} has a higher score"
    if changed:
        return f"{author} changed the answer"
    return f"{author} kept the draft's answer"
