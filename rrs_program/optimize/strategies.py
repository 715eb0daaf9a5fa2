"""Choose the strategy and its threshold on the validation problems. All the trials share their drafts."""

import warnings
from collections.abc import Iterator

from rrs_program.module import RRSModule
from rrs_program.optimize.ledger import Ledger
from rrs_program.strategies.evidence import PROGRAMS

THRESHOLDS = (0.95, 0.9, 0.8, 0.7)


def tune_strategy(ledger: Ledger, has_verifier: bool, threads: int) -> None:
    """Leaves the winner as the ledger's best. Its trials are not charged to the budget for wordings."""
    bench, allowed = ledger.bench, ledger.bench.allowed
    bench.allowed = None
    with warnings.catch_warnings(action="ignore"):  # Of a vote on free text, which will simply lose.
        strategies = list(_strategies(ledger.best.module, has_verifier))
    bench.run_all([*map(bench.candidate, strategies)], ledger.validation, threads)
    # A verifier alone decides whether to reflect. These trials repeat requests, and cost no tokens.
    if not has_verifier and not ledger.best.module.strategy:
        gated = [ledger.best.module.with_options(when="unsure", min_confidence=least) for least in THRESHOLDS]
        bench.run_all([*map(bench.candidate, gated)], ledger.validation, threads)
    bench.allowed = allowed


def uses_wording(module: RRSModule) -> bool:
    return module.outline.reflects or module.outline.programs or module.outline.repairs


def _strategies(start: RRSModule, has_verifier: bool) -> Iterator[RRSModule]:
    auto = start.made_auto(has_verifier, exit_at=start.settings.exit_at)  # Another exit would mean other drafts.
    yield auto
    plans = [("critique",), ("draft", "draft"), ("critique", "draft") if has_verifier else ("draft", "critique")]
    for program in PROGRAMS.intersection(auto.settings.evidence):
        plans += [(program,), (program, "critique"), (program, "draft")]
    for evidence in plans:
        yield auto.with_options(evidence=evidence)
