"""A copy is not a vote. Notice a model that does not sample, before it is paid for if possible."""

from collections.abc import Hashable, Sequence

from rrs_program.transcript import evolve
from rrs_program.writing.candidate import Candidate

_TOO_LONG_FOR_CHANCE = 200  # Characters.
_TOO_MANY_FOR_CHANCE = 4


class Copies:
    def __init__(self) -> None:
        self.drafts_repeat = False
        self._drafts: list[Candidate] = []
        self._made: set[Hashable] = set()

    def was_made(self, move: Hashable) -> bool:
        """For a model that does not sample. The first time, the move is remembered."""
        if move in self._made:
            return True
        self._made.add(move)
        return False

    def is_twin(self, draft: Candidate) -> bool:
        """Whether a draft is the first over again, with none before it to show that the model samples."""
        self._drafts.append(draft)
        if not self.is_copy(draft):
            return False
        # A short text may come twice by chance, so one that is known to be wrong gets another try.
        may_be_chance = len(self._drafts) == 2 and len(draft.solution) < _TOO_LONG_FOR_CHANCE
        self.drafts_repeat = not (may_be_chance and draft.passed is False)
        return True

    def is_copy(self, candidate: Candidate) -> bool:
        """Whether it is a further draft, and all drafts so far are alike."""
        further = self._drafts[1:]
        if any(draft.written != self._drafts[0].written for draft in further):
            return False
        return any(draft.transcript is candidate.transcript for draft in further)

    def voters(self, candidates: Sequence[Candidate], against: Candidate | None) -> list[Candidate]:
        """Each once. A move that was skipped stands for what it began with, unless that is in the vote already."""
        voters = [candidate for candidate in dict.fromkeys(candidates) if not candidate.skipped]
        present = {id(candidate.transcript) for candidate in voters}
        if against:
            present.add(id(against.transcript))
        for candidate in candidates:
            if id(candidate.transcript) in present or self.is_copy(candidate) or not candidate.answered:
                continue
            present.add(id(candidate.transcript))
            voters.append(evolve(candidate, skipped=""))
        return voters


def are_copies(candidates: Sequence[Candidate]) -> bool:
    """Whether their branches all wrote the same text, too often or at too great a length for chance."""
    texts = {candidate.written for candidate in candidates}
    if len(candidates) < 2 or len(texts) > 1:
        return False
    (text,) = texts
    if not text.strip():
        return False
    return len(candidates) >= _TOO_MANY_FOR_CHANCE or len(text) >= _TOO_LONG_FOR_CHANCE
