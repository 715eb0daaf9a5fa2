"""Keep a compile's best wording on disk as it is found, and record all of them in MLflow."""

import json
import logging
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle
import dspy

from rrs_program.engines.client import SECRETS
from rrs_program.evaluation.runs import replace_file
from rrs_program.integrations.tracking import Tracker
from rrs_program.module import RRSModule
from rrs_program.optimize.bench import Bench, Wording
from rrs_program.optimize.outcome import Compiled
from rrs_program.optimize.scoring import measures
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

    @property
    def best_score(self) -> float | None:
        return self.best.score(self.validation)

    def consider(self, candidate: Wording) -> None:
        """The best on the whole validation part wins. A tie goes to the earlier wording, or the cheaper strategy."""
        score, to_beat = candidate.score(self.validation), self.best_score
        if score is None or to_beat is None:
            return
        tokens, to_undercut = (sum(trial.tokens for trial in one.on(self.validation)) for one in (candidate, self.best))
        cheaper = candidate.module.settings != self.best.module.settings and tokens < to_undercut
        if score > to_beat or (score == to_beat and cheaper):
            self.best = candidate
            self.save()

    def save(self) -> None:
        replace_file(self.out, [variant_text(self.best.module)])

    def record_candidates(self) -> list[dict[str, Any]]:
        rows = []
        for candidate in list(self.bench.candidates.values()):
            # A score over some of the validation problems cannot be compared with the others.
            whole = candidate.on(self.validation) if candidate.score(self.validation) is not None else []
            figures = measures("train", candidate.on(self.train)) | measures("validation", whole)
            params = {f"wording.{phase}": text for phase, text in candidate.wording.items()}
            self.tracker.child(
                f"candidate {candidate.number}",
                params | {"strategy": candidate.module.plan, "winner": candidate is self.best},
                figures,
                {"variant.json": variant_text(candidate.module)},
            )
            rows.append({"wording": candidate.wording, "strategy": candidate.module.plan, **figures})
        return rows

    def publish(self, compiled: Compiled, name: str | None, alias: str) -> None:
        text = variant_text(self.best.module)
        figures = measures("validation", self.best.on(self.validation)) | compiled.test_measures
        if test := compiled.test:
            figures |= {
                "test_difference": test.value,
                "test_difference_low": test.low,
                "test_difference_high": test.high,
            }
        files = {"variant.json": text, "compile.json": json.dumps(compiled.to_dict(), indent=2)}
        self.tracker.log(figures | {"generated_tokens": compiled.generated_tokens}, files)
        name = name or re.sub(r"[^\w.-]", "-", self.out.stem, flags=re.ASCII)
        if self.registers:
            compiled.prompt_uri = self.tracker.register(name, text, alias, compiled.conclusion)
        # MLflow pickles DSPy's settings with the program, so they must hold no key, and no history of prompts.
        program = compiled.module.with_options()
        for phase in program.predictors():
            phase.lm, phase.history = phase.lm and _keyless(phase.lm), []
        if self.tracker.enabled and _can_be_pickled(program):
            with dspy.context(lm=_keyless(self.bench.lm), callbacks=[]):
                compiled.model_uri = self.tracker.log_program(program)
        self.tracker.finish("FINISHED", compiled.conclusion)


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
