"""What RRS's own search tries: wordings, demonstrations, thresholds and orders of moves."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

from rrs_program.module import RRSModule
from rrs_program.optimize.proposer import Case, Proposer
from rrs_program.optimize.scoring import Trial
from rrs_program.optimize.strategies import THRESHOLDS
from rrs_program.optimize.wording import TASK, reworded, texts_of
from rrs_program.rules.judged import Judged
from rrs_program.strategies.program_first import PROGRAM_FIRST
from rrs_program.strategies.repair import repair
from rrs_program.variants import parse_variant, read_file

_IN_WHEEL = Path(__file__).with_name("signatures")
LIBRARY = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(__file__).parents[2] / "signatures"
_CYCLE = ("critique", "revise")
_PROPOSALS = 2
_CASES = 3
_DEMOS = {"initial": 3, "critique": 1, "program": 2, "repair": 2}
_WHOLE = 1500
"""A trace's text that is shorter than this is no excerpt."""
_PROBE_THRESHOLDS = (0.1, 0.5, 0.8, 0.95, 0.99)
_ORDERS_OF_REPAIR = (("critique", "retry", "retry"), ("retry", "draft", "critique", "retry", "draft"))


@dataclass(frozen=True)
class Change:
    part: str
    """Changes of one part are rivals. Those of different parts can be combined."""
    origin: str
    texts: dict[str, str] = field(default_factory=dict)
    demos: dict[str, list[dict[str, str]]] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)

    def applied_to(self, module: RRSModule) -> RRSModule:
        changed = reworded(module.with_options(**self.settings), self.texts)
        for name, demos in self.demos.items():
            getattr(changed, name).demos = demos
        return changed


def changes_for(module: RRSModule, names: list[str], trials: list[Trial], proposer: Proposer | None) -> list[Change]:
    """`names` are of the wordings to tune, and `trials` are the module's own."""
    wordings = list(from_library(names))
    if proposer:
        wordings += proposed(module, names, trials, proposer)
    return [*wordings, *thresholds(module, wordings), *demonstrations(names, trials), *orders(module)]


def from_library(names: list[str]) -> Iterator[Change]:
    for path in sorted(LIBRARY.glob("*.json")):
        variant = parse_variant(path, read_file(path))
        texts = {name: saved.signature.instructions for name, saved in variant if saved and name in names}
        for part in dict.fromkeys(map(_part_of, texts)):
            own = {name: text for name, text in texts.items() if _part_of(name) == part}
            yield Change(part, f"{' and '.join(own)} from signatures/{path.name}", own)


def proposed(module: RRSModule, names: list[str], trials: list[Trial], proposer: Proposer) -> list[Change]:
    present = texts_of(module)
    cases = {name: _cases_for(name, trials) for name in names}
    asked = [name for name in names if cases[name]] * _PROPOSALS

    def propose(name: str) -> tuple[str, str]:
        return name, proposer.reword(name, present.get(name, ""), cases[name])

    pool = ThreadPoolExecutor(len(asked) or 1)
    try:
        futures = [pool.submit(copy_context().run, propose, name) for name in asked]
        # Sorted, since two samples for one name may come in either order.
        texts = sorted(future.result() for future in futures)
    finally:
        pool.shutdown(wait=False)  # Or Ctrl-C would wait for the proposer.
    return [Change(_part_of(name), f"the proposer's wording of {name}", {name: text}) for name, text in texts]


def thresholds(module: RRSModule, wordings: Sequence[Change]) -> Iterator[Change]:
    """These repeat requests that are made anyway, so they cost next to nothing."""
    if any(isinstance(rule, Judged) and rule.threshold is None for rule in module.rules.rules.values()):
        # Another wording moves all the probabilities, so each needs a threshold of its own.
        probes = [Change("probe", "the probe"), *(change for change in wordings if change.part == "probe")]
        for probe, least in product(probes, _PROBE_THRESHOLDS):
            origin = f"{probe.origin}, at a threshold of {least:g}"
            yield replace(probe, origin=origin, settings={"probe_threshold": least})
    if module.outline.stops_if_sure and not (module.verifier or module.rules):
        for least in THRESHOLDS:
            yield Change("confidence", f"a confidence of {least:g}", settings={"min_confidence": least})


def demonstrations(names: list[str], trials: list[Trial]) -> Iterator[Change]:
    """The model's own work, where it ended right. No gold answer is in it."""
    for name, count in _DEMOS.items():
        together = _CYCLE if name in _CYCLE else (name,)
        usable = [trial for trial in trials if _is_example_of(name, trial) and _can_show(trial, together)]
        if name in names and usable:
            demos = {phase: [_demo(trial, phase) for trial in usable[:count]] for phase in together}
            yield Change(f"demonstrations of {name}", f"demonstrations of {' and '.join(together)}", demos=demos)


def orders(module: RRSModule) -> Iterator[Change]:
    """It brings in no move that runs a program."""
    if module.strategy or module.rules.picks:
        return
    if module.chosen_strategy is repair:
        for steps in _ORDERS_OF_REPAIR:
            yield _order(steps, when="unsure", min_confidence=0.0)
    first = [step for step in module.settings.evidence if step == PROGRAM_FIRST]
    later = [step for step in module.settings.evidence if step != PROGRAM_FIRST]
    for step in dict.fromkeys(later):
        others = list(later)
        others.remove(step)
        yield _order((*first, step, *others))


def _order(steps: tuple[str, ...], **settings: Any) -> Change:
    return Change("order", f"the moves {', '.join(steps)}", settings={"evidence": steps, **settings})


def _part_of(name: str) -> str:
    return "cycle" if name in _CYCLE else name


def _cases_for(name: str, trials: list[Trial]) -> list[Case]:
    """The worst problems on which that predictor ran."""
    phase = "initial" if name == TASK else name
    poor = [trial for trial in trials if phase in trial.asked and trial.outcome != "kept"]
    poor.sort(key=lambda trial: trial.final)
    return [(trial.asked[phase], trial.feedback) for trial in poor[:_CASES]]


def _is_example_of(name: str, trial: Trial) -> bool:
    if name == "initial":
        return trial.outcome == "kept"
    return trial.outcome == "fixed" and trial.won_by == ("revision" if name in _CYCLE else name)


def _can_show(trial: Trial, phases: Sequence[str]) -> bool:
    if not all(phase in trial.asked for phase in phases):
        return False
    return all(len(text) < _WHOLE for phase in phases for text in _demo(trial, phase).values())


def _demo(trial: Trial, phase: str) -> dict[str, str]:
    """Only the fields that its phase shows."""
    shown = {
        "initial": ("problem", "draft"),
        "critique": ("critique",),
        "revise": ("revision",),
        "program": ("problem", "program"),
        "repair": ("findings", "repair"),
    }
    fields = trial.asked[phase].inputs | trial.asked[phase].outputs
    return {name: fields[name] for name in shown[phase] if name in fields}
