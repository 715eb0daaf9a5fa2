"""What a result keeps of how its answer came about: each attempt, what was found in it, and which one won."""

import math

from rrs_program.evaluation.runs.records import Attempt, Finding, Story
from rrs_program.reflection import Branch, Reflection, RuleResult
from rrs_program.tasks.values import plain
from rrs_program.transcript import excerpt, text_or_json

_LONGEST_ANSWER = 20_000
_FIRST_PHASE = {"draft": "initial", "revision": "revise"}


def story_of(reflection: Reflection, module: str = "") -> Story | None:
    """None if the draft was all there was."""
    if not reflection.branches:
        return None
    branches = list(reflection.branches)
    if any(step.phase == "initial" for step in reflection.steps):
        won = not any(branch.won for branch in branches)
        branches.insert(0, Branch(0, 0, "draft", reflection.initial_answer, checks=reflection.initial_checks, won=won))

    def order(branch: Branch) -> tuple[int, int, float]:
        """A program may come before the draft, in the same round and fork."""
        start = (branch.round, branch.fork, _FIRST_PHASE.get(branch.kind, branch.kind))
        steps = (n for n, step in enumerate(reflection.steps) if (step.round, step.fork, step.phase) == start)
        return branch.round, branch.fork, next(steps, math.inf)

    attempts = [_attempt(branch) for branch in sorted(branches, key=order)]
    return Story(module=module, attempts=attempts, why=reflection.stopped, confidence=reflection.confidence)


def _attempt(branch: Branch) -> Attempt:
    answer = None if branch.answer is None else excerpt(text_or_json(plain(branch.answer)), _LONGEST_ANSWER)
    checks = {} if branch.kind == "critique" else branch.checks
    return Attempt(
        kind=branch.kind,
        round=branch.round,
        fork=branch.fork,
        answer=answer,
        checks={name: _finding(check) for name, check in checks.items()},
        sound=branch.sound,
        output=branch.output,
        won=branch.won,
    )


def _finding(check: RuleResult) -> Finding:
    return Finding(passed=check.passed, feedback=excerpt(check.feedback, 500))
