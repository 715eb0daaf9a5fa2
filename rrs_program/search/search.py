"""The moves that a strategy can make."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from types import MappingProxyType
from typing import Any

from rrs_program import background
from rrs_program.errors import InputError
from rrs_program.rules.hints import hints_in
from rrs_program.sandbox.interpreter import why_unavailable
from rrs_program.search import mending
from rrs_program.search.branching import BUDGET_SPENT, Branching, Work
from rrs_program.search.confidence import confidence
from rrs_program.search.copies import Copies, are_copies
from rrs_program.search.explanation import explain_vote
from rrs_program.search.findings import Focus, remarks_on
from rrs_program.search.forks import Forks, Move
from rrs_program.search.join import Join, differ
from rrs_program.search.misuse import require_awaited, require_candidate
from rrs_program.search.phases import Phases, needs_revision
from rrs_program.search.picks import pick_rules
from rrs_program.search.places import Places, place_of
from rrs_program.tasks.paths import type_at
from rrs_program.transcript import evolve
from rrs_program.writing.candidate import Candidate
from rrs_program.writing.phase import Phase
from rrs_program.writing.replay import current_share

logger = logging.getLogger(__name__)

Strategy = Callable[["Search"], Awaitable[Candidate]]
_TAKES_CANDIDATE = "a move takes a candidate"
_NO_SAMPLING = "were left out: the model does not sample, so they would be copies"


class Search:
    """One call's search for an answer. A strategy is an async function that takes it, and returns the winner.

        async def twice_at_most(search):
            best = await search.draft()
            for _ in range(2):
                if best.passed:
                    break
                best = await search.reflect(best)
            return best

    A move that fails, has no room in the budget, or could only be a copy raises nothing. It returns what it began
    with, and `skipped` says why.
    """

    def __init__(self, phases: Phases, branching: Branching):
        self._phases = phases
        self._branching = branching
        self._call = branching.call
        self._record = branching.record
        self._places = Places()
        self._copies = Copies()
        self._unrevised: set[Candidate] = set()

    # The moves.

    async def draft(self, *, think: bool = False, watch: bool = False) -> Candidate:
        """Solve the problem afresh.

        Args:
            think: Turn on the thinking of a hybrid model that was connected without it.
            watch: Halt the reply as soon as it breaks a rule on its words. It then has no answer until `rewind`.
        """
        # In a run, the methods share one whole draft.
        start = self._start(watch and not current_share())
        if think:
            start = await self._phases.with_thinking(start)
        thinks = start.transcript.think
        await self._branching.wait_for_room()
        # With less room than the first took, a fresh draft would only be cut off.
        first = self._record.draft
        if first and not self._branching.has_room(first.tokens):
            return self._branching.skip(start, BUDGET_SPENT)
        is_copy = self._is_greedy(self._phases.initial) and self._copies.was_made(("draft", thinks))
        if is_copy or (self._copies.drafts_repeat and not thinks):
            return self._leave_out(start, "drafts")

        draft = await self._branching.run("draft", self._phases.initial.extend, start, self._places.for_draft())
        if draft.skipped or not self._copies.is_twin(draft):
            return draft
        draft.note("the fresh draft is a copy of the first, and has no vote")
        return evolve(draft, skipped="the fresh draft is a copy of the first")

    async def critique(
        self, candidate: Candidate, *, focus: Focus = (), rival: Candidate | None = None, verdict: bool | None = None
    ) -> Candidate:
        """Criticise a candidate, which keeps its answer. The critic is told what the verifier found.

        Args:
            focus: What to look for. Given several, the forks take them in turn.
            rival: An attempt with another answer. The critic must find the step where the two part.
            verdict: Whether the critic must say if the answer stands. By default, it must where a rewriting is a risk.
        """
        critique = await self._look_again("critique", self._phases.criticise, candidate, focus, rival, verdict)
        self._unrevised.add(critique)
        return critique

    async def revise(self, candidate: Candidate, *, focus: Focus = ()) -> Candidate:
        """Write the solution again. After a critique that was skipped or found it sound, there is nothing to do."""
        require_candidate(candidate, _TAKES_CANDIDATE, self._call)
        if candidate.phase != "critique" and candidate not in self._unrevised:
            return await self._look_again("revision", self._phases.revise.extend, candidate, focus)
        if focus:
            raise InputError("a revision follows its critique: give `focus` to the critique")
        if not needs_revision(candidate):
            self._branching.count_idle_move(candidate.skipped or "the critique found nothing")
            return candidate
        if not await self._branching.wait_for_room():
            return self._branching.skip(candidate, BUDGET_SPENT)
        if candidate not in self._unrevised:
            return await self._revise_again(candidate)
        self._unrevised.remove(candidate)
        return await self._branching.run("revision", self._phases.revise.extend, candidate, place_of(candidate))

    async def reflect(
        self, candidate: Candidate, *, focus: Focus = (), rival: Candidate | None = None, verdict: bool | None = None
    ) -> Candidate:
        """A critique and a revision in one move."""
        return await self._look_again("revision", self._phases.reflect, candidate, focus, rival, verdict)

    async def program(self, *, after: Candidate | None = None) -> Candidate:
        """Solve the problem in Python, without seeing any draft. The program runs in the sandbox.

        `after` is an attempt that failed. The model is told what was found, and is not shown the attempt.
        """
        start = Candidate.start(self._call)
        if after and after.answered and after.broken:
            start = evolve(start, remarks=tuple(self._phases.repair.told(mending.findings_on(after))))
        if not await self.can_run_programs():
            return self._branching.skip(start, "there is no sandbox for the program")
        if not await self._branching.wait_for_room():
            return self._branching.skip(start, BUDGET_SPENT)
        if self._is_greedy(self._phases.programmer) and self._copies.was_made(("program", start.remarks)):
            return self._leave_out(start, "programs")
        work = partial(self._phases.solve_by_program, self._record.draft or start)
        return await self._branching.run("program", work, start, self._places.for_program())

    async def rewind(self, candidate: Candidate, *, watch: bool = False) -> Candidate:
        """Cut the reply at its first barred word or wrong opening, and go on from there with that barred."""
        require_candidate(candidate, _TAKES_CANDIDATE, self._call)
        start = evolve(self._start(watch), transcript=candidate.transcript, form=candidate.form)
        offence = mending.offence_in(candidate, may_resample=start.is_watched and self.samples)
        client = await self._phases.repair.client(self._phases.options_for(self._phases.repair, candidate))
        if offence is None or not client.can_prefill:
            return self._branching.skip(candidate, "there is no place to rewind to")
        return await self._mend("rewind", partial(mending.rewind, self._phases, candidate, offence), candidate, start)

    async def edit(self, candidate: Candidate) -> Candidate:
        """Mend what needs no model: a fixed opening or ending, letter case, quotation marks, a code fence."""
        require_candidate(candidate, _TAKES_CANDIDATE, self._call)
        values = await mending.edited_values(candidate)
        if values is None:
            return self._branching.skip(candidate, "there is nothing to edit")
        start = evolve(candidate, skipped="")
        return await self._branching.run("edit", partial(mending.edit, values), start, self._places.for_repair())

    async def retry(self, candidate: Candidate, *, watch: bool = False) -> Candidate:
        """Answer afresh, told what failed. The model is not shown the failed answer, which it would copy."""
        require_candidate(candidate, _TAKES_CANDIDATE, self._call)
        work = partial(mending.retry, self._phases, candidate)
        return await self._mend("repair", work, candidate, self._start(watch), mending.findings_on(candidate))

    async def rewrite(self, candidate: Candidate, *parts: str, watch: bool = False) -> Candidate:
        """As `retry`, for these outputs or dotted paths alone. By default, for those that the broken rules blame."""
        require_candidate(candidate, _TAKES_CANDIDATE, self._call)
        for path in parts:
            type_at(self._call.task.outputs, path)
        chosen = mending.distinct_parts(candidate, parts) if parts else mending.faulty_parts(candidate)
        if not chosen:
            return await self.retry(candidate, watch=watch)
        work = partial(mending.rewrite, self._phases, candidate, chosen)
        return await self._mend("repair", work, candidate, self._start(watch), mending.findings_on(candidate), *chosen)

    async def pick_rules(self) -> None:
        """If `"auto"` is among the rules, have the model add those of the library that the request states."""
        call = self._call
        if not call.book.picks or self.candidates or call.picked:
            return
        if hints := hints_in(call.task, call.inputs):
            await self._branching.pay_for(partial(pick_rules, self._phases, hints))

    async def fork(self, move: Move, count: int, *, least: int = 0) -> list[Candidate]:
        """Make a move `count` times at once, as in `fork(lambda: search.reflect(draft), 4)`.

        The forks divide the total budget. There are fewer of them if each could not have `least` tokens.
        """
        async with self.forks() as forks:
            started = forks.start(move, count, least=least)
            if started < count:
                self._call.note_once(f"the total budget left room for {started} of {count} forks")
            if not started:
                self._branching.count_idle_move(BUDGET_SPENT)
            while forks.running:
                await forks.collect()
        return forks.ended

    def forks(self) -> Forks:
        """As `fork`, for a strategy that acts as each fork ends."""
        return Forks(self._branching.total)

    async def vote(self, candidates: Sequence[Candidate], *, against: Candidate | None = None) -> Candidate:
        """The answer with the most votes, among those that the verifier ranks highest.

        `against` is the answer to beat, by default the first candidate's. It wins a tie.
        """
        require_awaited(candidates, "a vote takes a list of candidates")
        candidates = list(candidates)
        if not candidates and not against:  # The total budget may have left room for no fork.
            candidates = self._record.answers
        choices = [against, *candidates] if against else candidates
        if not choices:
            raise InputError("a vote needs at least one candidate")
        for candidate in choices:
            require_candidate(candidate, "a vote takes a candidate", self._call)
        join = Join(choices[0])
        votes = self._copies.voters(candidates, against)
        if self.are_copies(votes):
            votes = votes[:1]
        for candidate in votes:
            await join.count(candidate)
        winner = await join.choose()
        self._branching.explain(explain_vote(join, winner), winner)
        return winner

    # What a strategy may ask.

    @property
    def inputs(self) -> MappingProxyType[str, Any]:
        return MappingProxyType(self._call.inputs)

    @property
    def problem(self) -> str:
        """The signature's instructions and the inputs, as the model reads them."""
        return self._call.problem

    @property
    def budget(self) -> int:
        """The tokens that one path may generate."""
        return self._call.settings.budget

    @property
    def spent(self) -> int:
        """The tokens generated so far, over all branches."""
        return self._call.spent

    @property
    def has_room(self) -> bool:
        """Whether the total budget allows another move."""
        return self._branching.has_room()

    @property
    def has_verifier(self) -> bool:
        """Or rules."""
        return self._call.is_checked

    @property
    def samples(self) -> bool:
        """Whether a further draft could differ from the first."""
        return not self._is_greedy(self._phases.initial) and not self._copies.drafts_repeat

    @property
    def candidates(self) -> list[Candidate]:
        """The draft, and then where each branch has ended."""
        return self._record.candidates

    async def can_run_programs(self) -> bool:
        """If not, the result's notes say why."""
        cause = await background.in_thread(why_unavailable)
        if cause:
            self._call.note_once(f"the program did not run: {cause}")
        return not cause

    async def confidence(self, candidate: Candidate) -> float | None:
        """The estimated chance that its answer is right, given all candidates so far."""
        return await confidence(candidate, self.candidates)

    async def differ(self, one: Candidate, other: Candidate) -> bool:
        """Whether they give different answers, by the module's comparison."""
        return await differ(one, other)

    def are_copies(self, candidates: Sequence[Candidate]) -> bool:
        """Whether they all wrote the same text, as on a server that does not sample. If so, the notes say it."""
        if not are_copies(candidates):
            return False
        note = f"{len(candidates)} branches wrote the same text, and count as one"
        note += ": does the server sample and obey seeds?"
        logger.warning("All %s", note)
        self.note(f"all {note}")
        return True

    # What a strategy may say.

    def leave_room_for(self, *, rounds: int) -> None:
        """Divide a path's budget among so many rounds. Otherwise each reflection may take all that is left."""
        self._branching.rounds = rounds

    def begin_with(self, draft: Candidate) -> Candidate:
        """Make one of several drafts the call's own, whose answer is A0. The others have no vote any more."""
        draft = evolve(draft, fork=0, skipped="")
        self._record.begin_with(draft)
        self._places.begin_again()
        return draft

    def explain(self, why: str) -> None:
        """Say why the candidate that is about to be returned has won. It becomes `reflection.stopped`."""
        self._branching.explain(why)

    @property
    def explanation(self) -> str:
        return self._branching.explanation

    def note(self, text: str) -> None:
        """Add to `reflection.notes`."""
        self._call.notes.append(text)

    async def _look_again(
        self,
        kind: str,
        work: Work,
        candidate: Candidate,
        focus: Focus,
        rival: Candidate | None = None,
        verdict: bool | None = None,
    ) -> Candidate:
        """Open a branch on a candidate's transcript."""
        require_candidate(candidate, _TAKES_CANDIDATE, self._call)
        if rival is not None:
            require_candidate(rival, "`rival` takes a candidate", self._call)
        if not candidate.transcript.messages:
            return self._branching.skip(candidate, "there was no solution to look at")
        if not await self._branching.wait_for_room():
            return self._branching.skip(candidate, BUDGET_SPENT)
        round = self._round_after(candidate)
        remarks = remarks_on(candidate, self._places.next_fork(round), focus, rival)
        is_greedy = self._is_greedy(self._phases.critique) and self._is_greedy(self._phases.revise)
        if is_greedy and self._copies.was_made((work, candidate.transcript.messages, remarks, verdict)):
            return self._leave_out(candidate, "forks")
        cued = evolve(candidate, remarks=remarks, wants_verdict=verdict, written="", critique=None, sound=None)
        end = await self._branching.run(kind, work, cued, self._places.in_round(round))
        if end.skipped:
            return evolve(candidate, skipped=end.skipped)
        return end

    def _start(self, watch: bool) -> Candidate:
        """A halted reply is no answer, so the budget must be sure to have room for the rest of it."""
        can_go_on = self._branching.has_room(2 * self.budget) and not self._call.settings.keep
        return evolve(Candidate.start(self._call), is_watched=watch and can_go_on)

    async def _mend(self, kind: str, work: Work, faulty: Candidate, start: Candidate, *move: str) -> Candidate:
        """`move` is all that the model is told, if it might be told the same twice."""
        if not await self._branching.wait_for_room():
            return self._branching.skip(faulty, BUDGET_SPENT)
        if move and self._is_greedy(self._phases.initial) and self._copies.was_made(move):
            return self._leave_out(faulty, "repairs")
        end = await self._branching.run(kind, work, start, self._places.for_repair())
        return evolve(faulty, skipped=end.skipped) if end.skipped else end

    async def _revise_again(self, critique: Candidate) -> Candidate:
        """A second revision of one critique is a branch of its own."""
        if self._is_greedy(self._phases.revise):
            return self._leave_out(critique, "forks")
        place = self._places.in_round(critique.round)
        return await self._branching.run("revision", self._phases.revise.extend, critique, place)

    def _is_greedy(self, phase: Phase) -> bool:
        return phase.is_greedy(self._call.overrides)

    def _round_after(self, candidate: Candidate) -> int:
        draft = self._record.draft
        if draft and candidate.transcript is draft.transcript:
            return 0
        return candidate.round + 1

    def _leave_out(self, origin: Candidate, moves: str) -> Candidate:
        self._call.note_once(f"further {moves} {_NO_SAMPLING}")
        return self._branching.skip(origin, "the model does not sample")
