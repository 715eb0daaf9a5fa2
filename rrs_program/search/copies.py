"""A copy is not a vote. Notice a model that does not sample, before it is paid for if possible."""

from collections.abc import Hashable, Sequence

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
        if len(self._drafts) < 2:
            return False
        if any(other.written != draft.written for other in self._drafts):
            return False
        # A short text may come twice by chance, so one that is known to be wrong gets another try.
        may_be_chance = len(self._drafts) == 2 and len(draft.solution) < _TOO_LONG_FOR_CHANCE
        self.drafts_repeat = not (may_be_chance and draft.passed is False)
        return True


def are_copies(candidates: Sequence[Candidate]) -> bool:
    """Whether their branches all wrote the same text, too often or at too great a length for chance."""
    texts = {candidate.written for candidate in candidates}
    if len(candidates) < 2 or len(texts) > 1:
        return False
    (text,) = texts
    if not text.strip():
        return False
    return len(candidates) >= _TOO_MANY_FOR_CHANCE or len(text) >= _TOO_LONG_FOR_CHANCE
