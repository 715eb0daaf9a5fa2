"""Choose the strategy and its threshold on the validation problems. All the trials share their drafts."""

import warnings
from collections.abc import Iterator

from rrs_program.module import RRSModule
from rrs_program.optimize.ledger import Ledger
from rrs_program.strategies.evidence import PROGRAMS

THRESHOLDS = (0.95, 0.9, 0.8, 0.7)


def tune_strategy(ledger: Ledger, has_verifier: bool, until: float) -> None:
    """Leaves the winner as the ledger's best."""
    bench, start = ledger.bench, ledger.best
    with warnings.catch_warnings(action="ignore"):  # Of a vote on free text, which will simply lose.
        strategies = list(_strategies(start.module, has_verifier))
    ledger.validate([bench.candidate(module, start, "another strategy") for module in strategies], until)
    # A verifier alone decides whether to reflect. These trials repeat requests, and cost no tokens.
    winner = ledger.best
    if not has_verifier and not winner.module.strategy:
        gated = []
        for least in THRESHOLDS:
            module = winner.module.with_options(when="unsure", min_confidence=least)
            gated.append(bench.candidate(module, winner, f"a confidence of {least:g}"))
        ledger.validate(gated)


def _strategies(start: RRSModule, has_verifier: bool) -> Iterator[RRSModule]:
    auto = start.made_auto(has_verifier, exit_at=start.settings.exit_at)  # Another exit would mean other drafts.
    yield auto
    plans = [("critique",), ("draft", "draft"), ("critique", "draft") if has_verifier else ("draft", "critique")]
    for program in PROGRAMS.intersection(auto.settings.evidence):
        plans += [(program,), (program, "critique"), (program, "draft")]
    for evidence in plans:
        yield auto.with_options(evidence=evidence)
