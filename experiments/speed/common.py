"""What the rows share."""

import logging
import tempfile
import time
from contextlib import suppress
from statistics import median
from urllib.error import HTTPError
from urllib.request import urlopen

from rrs_program import evaluate
from rrs_program.evaluation.runs.store import Run
from rrs_program.settings import PAPER_SHARES

# Small budgets make most revisions forced, and the warning about that is beside the point here.
logging.getLogger("rrs_program.evaluation.runs.progress").setLevel(logging.ERROR)


def flush(url):
    for _ in range(50):  # The server refuses until its last request has left the scheduler.
        with suppress(HTTPError), urlopen(f"{url}/flush_cache", data=b"", timeout=5):
            return
        time.sleep(0.1)
    raise RuntimeError(f"{url} is busy with other requests")


def evaluated(lm, options, **more):
    """The seconds that `evaluate` takes for the full cycle, and the steps of each result."""
    with tempfile.TemporaryDirectory() as out:
        settings = {"limit": options.problems, "budget": options.budget, "shares": PAPER_SHARES, "seed": options.seed}
        settings |= more
        start = time.perf_counter()
        evaluate("practice", out, lm=lm, methods=["rrs"], track=False, progress=False, **settings)
        seconds = time.perf_counter() - start
        run = Run(out)
        return seconds, [run.steps(result) for result in run.results()]


def spread(ratios):
    return f"{median(ratios):.3f} (median of {len(ratios)}: {min(ratios):.3f} to {max(ratios):.3f})"
