"""What a critic is told: its focus, and what has been found out about the answer."""

from collections.abc import Sequence

from rrs_program.settings import FOCUSES
from rrs_program.transcript import excerpt
from rrs_program.writing.candidate import Candidate

Focus = bool | str | Sequence[str]
_LONGEST = 3000


def remarks_on(candidate: Candidate, fork: int, focus: Focus, rival: Candidate | None) -> tuple[str, ...]:
    return (*candidate.remarks, _focus(focus, fork), _validation(candidate), _check(candidate), _rival(rival))


def _focus(focus: Focus, fork: int) -> str:
    if not focus:
        return ""
    if focus is True:
        focus = list(FOCUSES)
    if not isinstance(focus, str):
        focus = focus[fork % len(focus)]
    return FOCUSES.get(focus, focus)


def _validation(candidate: Candidate) -> str:
    if not candidate.errors:
        return ""
    errors = excerpt(" ".join(candidate.errors), _LONGEST)
    if candidate.answered:
        return f"Before it was replaced, the first answer above failed validation. {errors}"
    return f"The answer above failed validation. {errors}"


def _check(candidate: Candidate) -> str:
    check = candidate.check
    if check is None or not candidate.answered:
        return ""
    if candidate.call.rules:
        return "" if check else f"The answer above failed these checks. {excerpt(check.feedback, _LONGEST)}"
    threshold = candidate.call.settings.threshold
    only_restates_verdict = threshold is None and check.score == bool(check)
    if check.score is not None and not only_restates_verdict:
        found = _score(check.score, bool(check), threshold)
    elif not check:
        found = "failed this answer."
    elif check.feedback:
        found = "passed this answer."
    else:
        return ""
    return f"An outside check {found} {excerpt(check.feedback, _LONGEST)}".strip()


def _score(score: float, passed: bool, threshold: float | None) -> str:
    if passed:  # That goes unsaid: it would talk the critic out of looking for a higher score.
        found = f"gave this answer a score of {score:g}."
    else:
        found = f"failed this answer, with a score of {score:g}."
    if threshold is not None and score < threshold:
        return f"{found} The aim is at least {threshold:g}."
    return f"{found} Higher is better."


def _rival(rival: Candidate | None) -> str:
    if rival is None:
        return ""
    return (
        f"A second attempt reached another answer:\n\n{excerpt(rival.solution, _LONGEST)}\n\n"
        "At most one of the two is right. Find the first step where they differ, and say which agrees with the problem."
    )
