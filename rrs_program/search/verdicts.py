"""What the rules say of a search's result, and whether the caller must be told by an error."""

import dspy

from rrs_program.errors import RulesBroken
from rrs_program.reflection import RuleResult
from rrs_program.rules.book import TYPES, AnyRule
from rrs_program.rules.checking import finding
from rrs_program.rules.functions import Function
from rrs_program.rules.judged import Judged
from rrs_program.transcript import excerpt
from rrs_program.writing.candidate import Candidate
from rrs_program.writing.replay import current_share

Results = dict[str, RuleResult]


def results_of(draft: Candidate, winner: Candidate) -> tuple[Results, Results]:
    """Both have the same names."""
    names = list(dict.fromkeys([*draft.call.rules, *draft.checks, *winner.checks]))
    with_types = bool(draft.errors) or _is_invalid(winner)
    return _results(draft, names, with_types), _results(winner, names, with_types)


def _results(candidate: Candidate, names: list[str], with_types: bool) -> Results:
    results = dict.fromkeys(names, RuleResult(None))
    for name, check in candidate.checks.items():
        results[name] = RuleResult(check.passed, check.feedback, check.score)
    if with_types:
        results[TYPES] = RuleResult(candidate.answered, "" if candidate.answered else " ".join(candidate.errors))
    return results


def _is_invalid(candidate: Candidate) -> bool:
    return bool(candidate.errors) and not candidate.answered


def must_raise(winner: Candidate) -> list[str]:
    """The broken rules that call for an error. A sentence's verdict may be wrong, and so may a rule that was picked."""
    call = winner.call
    if call.settings.on_fail == "best" or not call.book.rules:
        return []
    names = [name for name in winner.broken if name not in call.picked and _is_binding(call.rules[name])]
    if _is_invalid(winner):
        return [TYPES]
    return names if winner.answered else names or [TYPES]


def _is_binding(rule: AnyRule) -> bool:
    return not rule.is_advice if isinstance(rule, Function) else not isinstance(rule, Judged)


def require_rules(winner: Candidate, prediction: dspy.Prediction, *, even_in_a_run: bool = False) -> None:
    """A run grades the best result, unless that is a tool call, which it would go on to make."""
    broken = must_raise(winner)
    if not broken or (current_share() and not even_in_a_run):
        return
    if winner.answered:
        why = " ".join(f"`{name}` is still broken: {finding(name, winner.checks[name])}" for name in broken)
    else:
        why = f"There is no valid answer. {' '.join(winner.errors)}"
    message = excerpt(" ".join(why.split()), 1000).replace("\n", " ")
    raise RulesBroken(message, prediction, tuple(broken))
