"""The one value that travels through the phases."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

from rrs_program.rules.checking import Checks, check_code, combined
from rrs_program.rules.functions import name_of
from rrs_program.tasks import Check, Format, Values, verify
from rrs_program.tasks.verifier import FULL_SCORE, VerifierTimeout
from rrs_program.transcript import Step, Transcript, evolve
from rrs_program.writing.budget import Budget
from rrs_program.writing.call import Call
from rrs_program.writing.offences import first_offence, watched_rules

Rank = tuple[bool, int, float]


@dataclass(frozen=True, eq=False, repr=False)
class Candidate:
    """A path so far: its transcript, its answer, its check and what it has spent. Each move makes a new one."""

    call: Call
    transcript: Transcript
    budget: Budget

    # Where it stands.
    round: int = 0
    fork: int = 0
    in_foreground: bool = True
    """Whether its branch began while no other ran. A stream shows only those, so that texts do not interleave."""
    log: list[list[Step]] = field(default_factory=list)
    """The steps of the move that makes it, a list for each phase."""

    # For the next phase's cue.
    remarks: tuple[str, ...] = ()
    """Such as a fork's focus, or a verifier's findings."""
    tool_reply: str = ""
    """For the critic, in place of its cue."""
    wants_verdict: bool | None = None
    """Whether the critic must say if the answer stands. None leaves that to the task."""
    is_watched: bool = False
    """Whether the reply is halted as soon as it breaks a rule on its words."""

    # What has been found.
    phase: str = ""
    """The last one: `draft`, `critique`, `revision`, `program`, `rewind`, `edit` or `repair`."""
    skipped: str = ""
    """Why its move came to nothing, if it did. It then has no vote."""
    written: str = ""
    """All that the model wrote on its branch, with the thinking."""
    solution: str = ""
    """What the latest draft or revision said after its thinking; its thinking, if it said nothing else."""
    form: Format | None = None
    """That solution's. None if the values are no longer what it says."""
    cut_off: bool = False
    halted: bool = False
    """Whether it was cut off because it broke a rule. A rewind goes on from there."""
    cuts: tuple[int, ...] = ()
    """Where earlier rewinds on its path have cut the text."""
    values: Values | None = None
    """The outputs that the solution gives, by name."""
    probability: float | None = None
    """What the model's log-probabilities say of them."""
    errors: tuple[str, ...] = ()
    """Why outputs that it gave failed validation. A forced answer may since have taken their place."""
    untyped: Values = field(default_factory=dict)
    """All that it gave with them. Those that failed are plain JSON."""
    checks: Checks = field(default_factory=dict)
    """By the rule's name."""
    check: Check | None = None
    """All of them as one."""
    excused: frozenset[str] = frozenset()
    """The rules that the inputs break, where the answer says so."""
    merit: int = 0
    """It grows with the rules that hold, and is negative if the draft is better in some way."""
    critique: str | None = None
    """This branch's."""
    output: str = ""
    """What a program on its path printed, or its error."""
    sound: bool | None = None
    """The critique's verdict, if it was asked for one."""

    @classmethod
    def start(cls, call: Call) -> Self:
        """A path with nothing on it yet."""
        settings = call.settings
        transcript = Transcript(inline=settings.placement == "inline", reopen_thinking=settings.reopen_thinking)
        return cls(call, transcript, Budget(settings, settings.budget))

    @property
    def answer(self) -> Any:
        """The output's value, or a dict of several. None if there is none, or if it is an optional output's null."""
        return self.call.task.answer(self.values)

    @property
    def answered(self) -> bool:
        return self.values is not None

    @property
    def tokens(self) -> int:
        """Those generated on its path."""
        return self.budget.spent

    @property
    def vote(self) -> Any:
        """The part of the answer that the join compares, in the same form."""
        voted = self.call.voted
        if voted is self.call.task or self.values is None:
            return self.answer
        return voted.answer({name: self.values[name] for name in voted.outputs})

    @property
    def passed(self) -> bool | None:
        """None without a verifier."""
        if self.check is None:
            return None
        return bool(self.check)

    @property
    def score(self) -> float | None:
        if self.check is None:
            return None
        return self.check.score

    @property
    def holds(self) -> bool:
        """Whether there is an answer, and no verifier has failed it."""
        return self.answered and self.passed is not False

    @property
    def broken(self) -> list[str]:
        """The names of the rules that a repair has to mend."""
        return [name for name, check in self.checks.items() if check.passed is False and name not in self.excused]

    @property
    def rank(self) -> Rank:
        """A pass comes before any failure, then more rules that hold, then a higher score before a lower or none."""
        score = -math.inf if self.score is None else self.score
        return bool(self.passed) and self.merit >= 0, self.merit, score

    def keeps_rules_of(self, other: "Candidate") -> bool:
        """Whether each rule that holds for the other holds for this one."""
        return all(self.checks.get(name, Check()).passed for name, check in other.checks.items() if check.passed)

    def improves_on(self, other: "Candidate") -> bool:
        """Whether it ranks higher, and breaks no rule that held."""
        return self.keeps_rules_of(other) and (self.answered, self.rank) > (other.answered, other.rank)

    @property
    def good_enough(self) -> bool:
        """Whether it reaches a threshold given by the user. As in `dspy.Refine`, a bare pass counts as full marks."""
        threshold = self.call.settings.threshold
        if threshold is None or not self.passed:
            return False
        if self.score is None:
            return threshold <= FULL_SCORE
        return threshold <= self.score

    async def checked(self) -> Self:
        """With the word of the verifier, and of the rules that are code, on a new answer."""
        call = self.call
        if self.phase == "critique":
            return self
        if self.halted:
            return self.with_checks(self._checks_so_far())
        if call.rules:
            return self.with_checks(await check_code(call.rules, call.inputs, self.values, call.settings))
        if not call.verifier:
            return self
        seconds = call.settings.verifier_timeout
        try:
            check = await verify(call.verifier, call.inputs, self.values, call.settings.threshold, seconds)
        except VerifierTimeout as error:  # Often the answer's own fault, as with a query that never ends.
            self.note(f"{error}, so the {self.phase} counts as failed")
            check = Check(False, f"The check was still running after {seconds:g} s.")
        return evolve(
            self, check=check, checks={name_of(call.verifier, "verifier"): replace(check, passed=bool(check))}
        )

    def with_checks(self, checks: Checks) -> Self:
        return evolve(self, checks=checks, check=combined(checks, self.call.rules), excused=frozenset(), merit=0)

    async def amended(self, values: Values | None) -> Self:
        """With values that RRS has changed. A later phase is told them, since the transcript has the old ones."""
        task = self.call.task
        values = values and task.revalidated(values)
        remarks = (f"The answer now reads:\n{task.shown(values)}",) if values else ()
        return await evolve(self, values=values, form=None, remarks=remarks).checked()

    def _checks_so_far(self) -> Checks:
        """Half a text shows only what it has broken."""
        checks = dict.fromkeys(self.call.rules, Check(feedback="The reply was halted at another rule."))
        reply = self.transcript.messages[-1].text
        for name, rule in watched_rules(self.call.rules).items():
            offence = self.form and first_offence({name: rule}, self.form, reply, is_whole=True)
            if offence:
                text = reply[offence.span.start : offence.span.end]
                checks[name] = Check(False, f"{rule.fault(text, {})} {rule.demand}", at=rule.on or ())
        return checks

    def note(self, text: str) -> None:
        if self.fork:
            text = f"fork {self.fork + 1}: {text}"
        if self.round:
            text = f"round {self.round + 1}: {text}"
        self.call.notes.append(text)

    def __repr__(self) -> str:
        return f"Candidate(round={self.round}, fork={self.fork}, answer={self.answer!r}, tokens={self.tokens})"
