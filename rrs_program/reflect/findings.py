"""What a fork's critic is told: its focus, and what has been found out about the answer."""

from rrs_program.settings import FOCUSES
from rrs_program.tasks import Check
from rrs_program.transcript import excerpt
from rrs_program.writing.candidate import Candidate

_LONGEST = 3000


def remarks_on(candidate: Candidate, fork: int) -> tuple[str, ...]:
    settings = candidate.call.settings
    focus = settings.focus[fork % len(settings.focus)] if settings.focus else ""
    check = candidate.check if candidate.answered else None
    return FOCUSES.get(focus, focus), _of_validation(candidate), _of_verifier(check, settings.threshold)


def _of_validation(candidate: Candidate) -> str:
    if not candidate.errors:
        return ""
    which = "The answer above" if not candidate.answered else "Before it was replaced, the first answer above"
    return f"{which} failed validation. {excerpt(' '.join(candidate.errors), _LONGEST)}"


def _of_verifier(check: Check | None, threshold: float | None) -> str:
    if check is None:
        return ""
    if check.score is None or (threshold is None and check.score == bool(check)):  # 1 or 0 only restates the verdict.
        if check and not check.feedback:
            return ""
        found = f"{'passed' if check else 'failed'} this answer."
    else:
        # A pass goes unsaid: it would talk the critic out of looking for a higher score.
        found = f"{'gave this answer' if check else 'failed this answer, with'} a score of {check.score:g}."
        short = threshold is not None and check.score < threshold
        found += f" The aim is at least {threshold:g}." if short else " Higher is better."
    return f"An outside check {found} {excerpt(check.feedback, _LONGEST)}".strip()
