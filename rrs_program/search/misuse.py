"""Name the mistakes that are easily made in a strategy."""

import inspect

from rrs_program.errors import InputError
from rrs_program.writing.call import Call
from rrs_program.writing.candidate import Candidate


def require_candidate(given: object, rule: str, call: Call | None = None) -> None:
    require_awaited(given, rule)
    if not isinstance(given, Candidate):
        raise InputError(f"{rule}, not {given!r:.80}")
    if call and given.call is not call:
        raise InputError(f"{rule} of its own search, not of another call")


def require_awaited(given: object, rule: str) -> None:
    if inspect.iscoroutine(given):
        given.close()
        raise InputError(f"{rule}: write `await` before `{given.__name__}(...)`")


def require_move(given: object) -> None:
    if inspect.iscoroutine(given):
        given.close()
    if not callable(given):
        raise InputError("a fork takes a function that makes the move, such as `lambda: search.reflect(draft)`")
