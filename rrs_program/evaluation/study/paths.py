"""The one line of work that ends in a result's answer. Showing every fork would show the method."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from rrs_program.evaluation.runs import StepRecord

Steps = list[StepRecord]


def cycles(steps: Iterable[StepRecord]) -> list[Steps]:
    """A program's steps, cut into a list for each call of a module or a plain predictor, even if they overlapped."""
    found: list[Steps] = []
    by_end: dict[int, Steps] = {}
    for step in steps:
        if not found or (step.phase in ("initial", "call") and not (step.reusable_tokens or step.fork or step.round)):
            found.append(cycle := [])
        else:
            cycle = by_end.get(step.reusable_tokens, found[-1])
        cycle.append(step)
        if step.phase != "call":
            by_end[_end(step)] = cycle
    return found


def branches(steps: Iterable[StepRecord]) -> list[Steps]:
    """By round, then fork."""
    found: defaultdict[tuple[int, int], Steps] = defaultdict(list)
    for step in steps:
        found[step.round, step.fork].append(step)
    return [found[place] for place in sorted(found)]


def draft_of(cycle: Steps) -> Steps:
    return [step for step in branches(cycle)[0] if step.phase == "initial"]


def path_of(cycle: Steps, agreement: Callable[[StepRecord], int]) -> Steps:
    """`agreement` says how much of the final answer a branch's last step gives."""
    latest_first = sorted(branches(cycle), key=lambda branch: -branch[0].round)
    if len(latest_first) == 1:
        return latest_first[0]
    path = max(latest_first, key=lambda branch: agreement(branch[-1]))
    while path[0].phase != "initial":
        # A request records how many tokens its parent had left in the cache, which tells the parent from other forks.
        earlier = [branch for branch in latest_first if branch[0].round < path[0].round]
        reused = {step.reusable_tokens for step in path if step.round == path[0].round}  # By whichever model.
        if not (parent := next((branch for branch in earlier if _end(branch[-1]) in reused), draft_of(cycle))):
            break
        path = parent + path
    return path


def _end(step: StepRecord) -> int:
    return step.prompt_tokens + step.completion_tokens - 1
