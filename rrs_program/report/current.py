"""`evaluate` and `regrade` as Python's callers get them: they leave no report that is out of date."""

import logging
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, ParamSpec

from rrs_program.errors import RRSError
from rrs_program.evaluation import experiment
from rrs_program.evaluation import regrade as regrading
from rrs_program.report.own_page import PAGE, write_own_page

if TYPE_CHECKING:
    from rrs_program.evaluation.analysis.overview import Summary

logger = logging.getLogger(__name__)
P = ParamSpec("P")


def _with_report(function: Callable[P, "Summary"]) -> Callable[P, "Summary"]:
    """The page takes a second or more, so a run that is not tracked and has none gets none."""

    @wraps(function)
    def with_report(*args: P.args, **kwargs: P.kwargs) -> "Summary":
        summary = function(*args, **kwargs)
        track = bool(kwargs.get("track", True))
        if track or (summary.folder / PAGE).exists():
            try:
                write_own_page(summary.folder, track)
            except (RRSError, OSError) as error:
                logger.warning("The results are stored, but %s could not be written: %s", PAGE, error)
        return summary

    return with_report


evaluate = _with_report(experiment.evaluate)
regrade = _with_report(regrading.regrade)
