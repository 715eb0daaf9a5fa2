"""Run a strategy, and return the winner's outputs with the record of how it won."""

import inspect
import logging
from dataclasses import dataclass

import dspy

from rrs_program.errors import InputError
from rrs_program.reflection import Reflection
from rrs_program.search.branching import Branching, Stuck
from rrs_program.search.confidence import OF_PROSE, UNKNOWN, confidence, is_unjudged_prose
from rrs_program.search.explanation import explain_shortfall, explain_winner
from rrs_program.search.join import differ
from rrs_program.search.misuse import require_candidate
from rrs_program.search.phases import Phases
from rrs_program.search.search import Search, Strategy
from rrs_program.search.verdicts import must_raise, results_of
from rrs_program.search.vetting import Vetting
from rrs_program.writing.call import Call
from rrs_program.writing.candidate import Candidate, Rank
from rrs_program.writing.replay import current_share

logger = logging.getLogger(__name__)


class ReflectedPrediction(dspy.Prediction):
    def _repr_html_(self) -> str:
        return str(self.reflection._repr_html_())


@dataclass(frozen=True)
class Outcome:
    prediction: ReflectedPrediction
    winner: Candidate
    candidates: list[Candidate]
    """The first is the draft."""


async def run(strategy: Strategy, call: Call, phases: Phases) -> Outcome:
    branching = Branching(call, Vetting(phases).vetted)
    chosen = await _follow(strategy, Search(phases, branching), branching)
    candidates = branching.record.candidates or [chosen]
    winner = _never_worse(chosen, branching)
    _handle_failure(winner, branching)
    reflection = await _describe(winner, candidates, branching)
    outputs = winner.values or dict.fromkeys(call.task.outputs)
    return Outcome(ReflectedPrediction(outputs | {"reflection": reflection}), winner, candidates)


async def _follow(strategy: Strategy, search: Search, branching: Branching) -> Candidate:
    try:
        pending = strategy(search)
        if not inspect.isawaitable(pending):
            raise InputError("a strategy must be an async function: write `async def`")
        chosen = await pending
    except* Stuck as stuck:  # A task group wraps it.
        await branching.abort()
        chosen = await _vote_on_all(search, branching)
        search.explain(f"the strategy could not go on: {_first_cause(stuck)}")
    finally:
        await branching.abort()
    require_candidate(chosen, "a strategy must return a candidate", branching.call)
    if branching.explained not in (None, chosen):
        branching.explain("")
    return chosen


async def _vote_on_all(search: Search, branching: Branching) -> Candidate:
    answers = branching.record.answers
    if not answers:
        return Candidate.start(branching.call)
    return await search.vote(answers, against=_latest_best(answers))


def _first_cause(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def _latest_best(candidates: list[Candidate]) -> Candidate:
    return max(reversed(candidates), key=_merit)


def _merit(candidate: Candidate) -> tuple[bool, Rank]:
    return candidate.answered, candidate.rank


def _never_worse(chosen: Candidate, branching: Branching) -> Candidate:
    """Whatever the strategy, no answer is given up for none, or for one that the verifier ranks lower."""
    best = _latest_best(branching.record.answers or [chosen])
    if _merit(best) <= _merit(chosen):
        return chosen
    if chosen.skipped:
        branching.explanation = f"{chosen.skipped}, so the earlier answer stands"
    elif chosen.phase == "draft":
        branching.explanation = "the verifier ranks this answer highest"
    elif chosen.phase == best.phase:
        branching.explanation = explain_shortfall(best, [chosen], f"later {chosen.phase}")
    else:
        branching.explanation = explain_shortfall(best, [chosen], chosen.phase)
    return best


def _handle_failure(winner: Candidate, branching: Branching) -> None:
    call = branching.call
    failure = call.failure or branching.record.failure
    if failure is None:
        return
    in_evaluation = current_share() is not None  # A run must try again, and not grade a cycle that never was.
    may_stand = winner.holds or (winner.answered and bool(call.book) and not must_raise(winner))
    if in_evaluation or not may_stand:
        raise failure
    logger.warning("Reflection failed, so the earlier answer stands: %s", failure)
    branching.explanation = "reflection failed, so the earlier answer stands"


async def _describe(winner: Candidate, candidates: list[Candidate], branching: Branching) -> Reflection:
    call = branching.call
    draft = candidates[0]
    branches = branching.record.branches(winner)
    changed = await differ(draft, winner)
    is_prose = is_unjudged_prose(winner)
    final_confidence = None if is_prose else await confidence(winner, candidates)
    critique = winner.critique
    if critique is None:
        critique = next((branch.critique for branch in branches if branch.critique), "")
    notes = list(call.notes)
    if not winner.answered:
        notes.append("no phase gave a readable answer")
    elif final_confidence is None:
        notes.append(OF_PROSE if is_prose else UNKNOWN)
    initial_checks, checks = results_of(draft, winner)
    return Reflection(
        initial_answer=draft.answer,
        answer=winner.answer,
        critique=critique,
        changed=changed,
        _steps=tuple(sorted(call.steps, key=lambda step: (step.round, step.fork))),
        branches=tuple(branches),
        stopped=branching.explanation or explain_winner(draft, winner, changed),
        notes=tuple(notes),
        draft_cut_off=draft.cut_off,
        passed=winner.passed,
        answered=winner.answered,
        draft_answered=draft.answered,
        confidence=final_confidence,
        initial_confidence=None if is_unjudged_prose(draft) else await confidence(draft, [draft]),
        checks=checks,
        initial_checks=initial_checks,
    )
