"""Keep a compile's best wording on disk as it is found, and record all of them in MLflow."""

import json
import logging
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle
import dspy

from rrs_program.engines.keys import SECRETS
from rrs_program.evaluation.analysis.texts import interval_text
from rrs_program.evaluation.runs import replace_file
from rrs_program.integrations.registered import registry_text
from rrs_program.integrations.tracking import Entry, Tracker
from rrs_program.module import RRSModule
from rrs_program.optimize.bench import Bench
from rrs_program.optimize.outcome import Compiled
from rrs_program.optimize.scoring import measures
from rrs_program.optimize.wording import Wording
from rrs_program.variants import variant_text

_log = logging.getLogger(__name__)


@dataclass
class Ledger:
    out: Path
    bench: Bench
    best: Wording
    train: list[dspy.Example]
    validation: list[dspy.Example]
    tracker: Tracker
    registers: bool = True

    def __post_init__(self) -> None:
        self.start = self.best
        self.rejected: Wording | None = None
        """One that won on validation, and was no better on the test part."""

    @property
    def best_score(self) -> float | None:
        return self.best.score(self.validation)

    def consider(self, candidate: Wording) -> None:
        """The best on the whole validation part wins. A tie goes to the earlier wording, or the cheaper strategy."""
        score, to_beat = candidate.score(self.validation), self.best_score
        if score is None or to_beat is None:
            return
        is_another_strategy = candidate.module.settings != self.best.module.settings
        cheaper = is_another_strategy and self._undercuts(candidate, self.best, self.validation)
        if score > to_beat or (score == to_beat and cheaper):
            self.best = candidate
            self.save()

    def validate(self, candidates: list[Wording], until: float = math.inf) -> None:
        """Choose among these and the best so far. The part shrinks to the problems that there was time for."""
        leader = self.best
        self.validation = self.bench.run_all([leader, *candidates], self.validation, until)
        self.best = leader  # In their order, and not as they happened to end.
        for candidate in candidates:
            self.consider(candidate)

    def test(self, examples: list[dspy.Example], until: float) -> list[dspy.Example]:
        """Set the winner against the start, which stays unless it is beaten. Returns the problems used."""
        winner = self.best
        done = self.bench.run_all([self.start, winner], examples, until)
        gain = round((winner.score(done) or 0.0) - (self.start.score(done) or 0.0), 9)
        if gain < 0 or (gain == 0 and not self._undercuts(winner, self.start, done)):
            self.best = self.start
            self.rejected = winner
        return done

    def _undercuts(self, candidate: Wording, other: Wording, examples: list[dspy.Example]) -> bool:
        """Whether it takes fewer tokens, and not by caring less for the rules than the start does."""
        judges_alike = candidate.probe == self.start.probe
        holds_as_often = candidate.held(examples) >= self.start.held(examples)
        return judges_alike and holds_as_often and candidate.tokens(examples) < other.tokens(examples)

    def save(self) -> None:
        replace_file(self.out, [variant_text(self.best.module)])

    def record_candidates(self) -> list[dict[str, Any]]:
        rows = []
        for candidate in list(self.bench.candidates.values()):
            # A score over some of the validation problems cannot be compared with the others.
            whole = candidate.on(self.validation) if candidate.score(self.validation) is not None else []
            figures = measures("train", candidate.on(self.train)) | measures("validation", whole)
            params: dict[str, Any] = {f"wording.{phase}": text for phase, text in candidate.wording.items()}
            role = self._role(candidate)
            parent = candidate.parent.number if candidate.parent else None
            about = {"number": candidate.number, "parent": parent, "origin": candidate.origin}
            about["strategy"] = candidate.module.plan
            params |= about | {"winner": candidate is self.best}
            entry = Entry(
                _charted(figures),
                {"verdict": role or "-"} | _shown(figures),
                {"variant.json": variant_text(candidate.module)},
            )
            part = f"candidate {candidate.number}"
            self.tracker.child(part, f"{role}: {part}" if role else part, params, entry)
            rows.append({"wording": candidate.wording, **about, **figures})
        return rows

    def _role(self, candidate: Wording) -> str:
        is_start = candidate is self.start
        if candidate is self.rejected:
            return "no better on test"
        if candidate is self.best:
            return "start and winner" if is_start else "winner"
        return "start" if is_start else ""

    def publish(self, compiled: Compiled, name: str | None, alias: str) -> None:
        figures = measures("train", self.best.on(self.train)) | measures("validation", self.best.on(self.validation))
        metrics = _charted(figures) | {"generated_tokens": compiled.generated_tokens}
        tags = {"verdict": "unchanged"} | _shown(figures)
        if test := compiled.test:
            metrics |= {"gain": test.value, "gain_low": test.low, "gain_high": test.high}
            tags["verdict"] = "better" if test.low > 0 else "worse" if test.high < 0 else "cannot tell"
            if not compiled.changed:
                tags["verdict"] = "unchanged"
            tags["gain"] = interval_text(test)
        files = {
            "variant.json": variant_text(self.best.module),
            "compile.json": json.dumps(compiled.to_dict(), indent=2),
        }
        self.tracker.log(Entry(metrics, tags, files))
        name = name or re.sub(r"[^\w.-]", "-", self.out.stem, flags=re.ASCII)
        if self.registers:
            text = registry_text(self.best.module)
            compiled.prompt_uri = self.tracker.register(name, text, alias, compiled.conclusion)
        # MLflow pickles DSPy's settings with the program, so they must hold no key, and no history of prompts.
        program = compiled.module.with_options()
        for phase in program.predictors():
            phase.lm, phase.history = phase.lm and _keyless(phase.lm), []
        if self.tracker.enabled and _can_be_pickled(program):
            with dspy.context(lm=_keyless(self.bench.lm), callbacks=[]):
                compiled.model_uri = self.tracker.log_program(program)
        self.tracker.conclude(f"optimize {self.out.stem}", [compiled.conclusion])
        self.tracker.finish("FINISHED")


def _charted(figures: dict[str, float]) -> dict[str, float]:
    """A wording that was dropped early has figures only for the training part."""
    part = "validation" if "validation_score" in figures else "train"
    names = [f"{part}_{name}" for name in ("score", "accuracy", "tokens", "fixed", "broke")]
    return {name: figures[name] for name in names if name in figures}


def _shown(figures: dict[str, float]) -> dict[str, str]:
    if "validation_score" not in figures:
        tried = figures.get("train_problems")
        return {"score": f"{figures['train_score']:.3g} on {tried} training problems" if tried else "not tried"}
    score, tokens = figures["validation_score"], figures["validation_tokens"]
    return {"score": f"{score:.3g} on validation", "spends": f"{tokens:,.0f} tokens a problem in the tuned phases"}


def _can_be_pickled(program: RRSModule) -> bool:
    """A verifier may hold a connection or a lock."""
    try:
        cloudpickle.dumps((program.signature, program.verifier, program.same, program.tools))
    except Exception as error:
        _log.warning("MLflow gets the wording but no model, since the signature or verifier has no pickle: %s", error)
        return False
    return True


def _keyless(lm: dspy.BaseLM) -> dspy.BaseLM:
    return lm.copy(**{name: None for name in lm.kwargs if re.search(SECRETS, name)})
