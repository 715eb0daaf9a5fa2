"""The predictors that write a search's moves."""

from dataclasses import dataclass, field
from typing import Any

from rrs_program.engines.client import alike
from rrs_program.search.consult import answer_tool_calls
from rrs_program.transcript import evolve
from rrs_program.writing.candidate import Candidate
from rrs_program.writing.phase import Phase
from rrs_program.writing.phases import Critique, Draft, Revision
from rrs_program.writing.pick import Pick
from rrs_program.writing.probe import Probe
from rrs_program.writing.program import Program
from rrs_program.writing.repair import Repair


@dataclass(frozen=True, eq=False)
class Phases:
    initial: Draft
    critique: Phase = field(default_factory=Critique)
    revise: Phase = field(default_factory=Revision)
    program: Program = field(default_factory=Program)
    repair: Repair = field(default_factory=Repair)
    probe: Probe = field(default_factory=Probe)
    pick: Pick = field(default_factory=Pick)

    async def criticise(self, candidate: Candidate) -> Candidate:
        critique = await self.critique.extend(candidate)
        return await answer_tool_calls(self.critique, critique)

    async def reflect(self, candidate: Candidate) -> Candidate:
        critique = await self.criticise(candidate)
        if not needs_revision(critique):
            return critique
        return await self.revise.extend(critique)

    @property
    def programmer(self) -> Phase:
        """The phase whose model writes programs: the critic, unless `program` has another model than the draft."""
        if self.program.lm and not alike(self.program.lm, self.initial.lm):
            return self.program
        return self.critique

    async def solve_by_program(self, draft: Candidate, start: Candidate) -> Candidate:
        overrides = start.call.overrides
        lm = overrides.get("lm") or self.programmer.lm
        config = self.programmer.config | self.program.config | (overrides.get("config") or {})
        return await self.program.solve(start, draft, lm=lm, config=config)

    def options_for(self, phase: Phase, candidate: Candidate, *, is_critic: bool = False) -> dict[str, Any]:
        """A phase with no model of its own has the draft's, or for a critic's work the critique's."""
        lender = self.critique if is_critic and self.critique.lm else self.initial
        overrides = candidate.call.overrides
        config = lender.config | phase.config | (overrides.get("config") or {})
        return {"lm": overrides.get("lm") or phase.lm or lender.lm, "config": config}

    async def ask(self, candidate: Candidate, statement: str, *, sees_answer: bool, is_rule: bool) -> float | None:
        """The probability that the critic gives a statement."""
        if sees_answer:
            cued = self.probe.after_answer(candidate, statement, is_rule=is_rule)
        else:
            blank = evolve(candidate, transcript=Candidate.start(candidate.call).transcript)
            cued = evolve(candidate, transcript=self.initial.opened(blank, self.probe.question(statement)))
        return await self.probe.ask(cued, statement, **self.options_for(self.probe, candidate, is_critic=True))

    async def with_thinking(self, start: Candidate) -> Candidate:
        client = await self.initial.client(start.call.overrides)
        if not client.can_switch_on:
            start.call.notes.append("thinking could not be switched on, so the fresh draft is a plain one")
            return start
        return evolve(start, transcript=evolve(start.transcript, think=True))


def needs_revision(critique: Candidate) -> bool:
    stands = critique.sound and critique.holds
    return not critique.skipped and not stands
