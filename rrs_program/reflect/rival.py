"""Evidence from an attempt that disagrees: the critic must find the step where the two part."""

from rrs_program.transcript import evolve, excerpt
from rrs_program.writing.candidate import Candidate

_LONGEST = 3000


def confronted(draft: Candidate, rival: Candidate) -> Candidate:
    """The draft, with the rival in its critic's cue."""
    remark = (
        f"A second attempt reached another answer:\n\n{excerpt(rival.solution, _LONGEST)}\n\n"
        "At most one of the two is right. Find the first step where they differ, and say which agrees with the problem."
    )
    return evolve(draft, remarks=(*draft.remarks, remark))
