"""The course of a compile: the strategy, the search, and the test of its winner."""

from dataclasses import dataclass
from pathlib import Path

from rrs_program.errors import RRSError
from rrs_program.evaluation.runs import replace_file
from rrs_program.optimize.bench import Examples, Halt
from rrs_program.optimize.clock import TEST, TRAINING, VALIDATION, Clock
from rrs_program.optimize.halving import Halving
from rrs_program.optimize.ledger import Ledger
from rrs_program.optimize.optimizers import OF_DSPY, Optimizer
from rrs_program.optimize.outcome import Compiled
from rrs_program.optimize.posing import asked_as
from rrs_program.optimize.proposer import Proposer
from rrs_program.optimize.strategies import tune_strategy
from rrs_program.tasks import task_of
from rrs_program.variants import variant_text


@dataclass
class Course:
    optimizer: str
    ledger: Ledger
    proposer: Proposer
    clock: Clock
    trials: float
    has_verifier: bool
    folder: Path

    def run(self, test: Examples) -> Compiled:
        ledger = self.ledger
        try:
            stopped = self._search()
            winner = ledger.best
            tested = [] if winner is ledger.start else ledger.test(test, self.clock.at(TEST))
        except BaseException as error:
            self._give_up(error)
            if isinstance(error, Halt):
                raise RRSError(str(error)) from error
            raise

        ledger.save()
        if ledger.rejected:
            replace_file(self.folder.parent / "rejected.json", [variant_text(winner.module)])
        compiled = self._outcome(stopped, tested or test)
        if tested:
            compiled.compare(ledger.start, winner, tested)
        return compiled

    def _search(self) -> str:
        """Returns why it ended."""
        ledger = self.ledger
        if ledger.bench.tuning.strategy:
            share = VALIDATION if self.optimizer == "none" else TRAINING / 2
            tune_strategy(ledger, self.has_verifier, self.clock.at(share))
        if self.optimizer == "none":
            return "only the strategy was tuned"
        if self.optimizer in OF_DSPY:
            return self._with_dspy()
        proposer = self.proposer if self.optimizer == "halving" else None
        return Halving(ledger, proposer, self.clock, self.trials).run()

    def _with_dspy(self) -> str:
        ledger, bench = self.ledger, self.ledger.bench
        ledger.validate([], self.clock.at(TRAINING / 2))
        if not bench.tuning.names(ledger.best.module):
            return "the strategy has no critique and no program, so no wording was tried"
        optimizer = Optimizer(self.optimizer, bench, self.proposer, int(self.trials), bench.seed or 0)
        with bench.limited(optimizer.trials, self.clock.at(VALIDATION)):
            return optimizer.run(ledger.best, ledger.train, ledger.validation, self.folder / "optimizer.log")

    def _give_up(self, error: BaseException) -> None:
        ledger = self.ledger
        ledger.bench.halt("interrupted")
        if not ledger.out.exists():  # An earlier compile's variant gives way only to a wording that has won.
            ledger.save()
        ledger.record_candidates()
        ledger.tracker.finish("KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED")

    def _outcome(self, stopped: str, test: Examples) -> Compiled:
        ledger, start, best = self.ledger, self.ledger.start, self.ledger.best
        parts = {"train": ledger.train, "validation": ledger.validation, "test": test}
        return Compiled(
            module=best.module.with_options(asked_as(task_of(test[0]), best.module).signature),
            before=start.wording,
            after=best.wording,
            split={part: [example.id for example in members] for part, members in parts.items()},
            candidates=ledger.record_candidates(),
            stopped=stopped,
            unreadable_proposals=self.proposer.unreadable,
            generated_tokens=ledger.bench.generated,
            minutes=self.clock.minutes,
            changed=best is not start,
            strategy_before=start.module.plan,
            strategy_after=best.module.plan,
        )
