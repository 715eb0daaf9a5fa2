r"""Whether two mathematical answers are the same.

    >>> equivalent(r"\dfrac{\sqrt2}{2}", r"$\frac{1}{\sqrt{2}}$.")
    True

Numbers and words are decided here. The rest goes to a worker process, so SymPy is never imported by the caller.
"""

import math
from functools import lru_cache

from rrs_program.answers.maths.plain import Tolerance, plainly_same
from rrs_program.answers.maths.pool import pool
from rrs_program.answers.maths.text import tidy
from rrs_program.errors import InputError

# The longest published gold answer has about 250 characters. Past this, text is only compared as text.
LONGEST = 1500


def equivalent(answer: str, gold: str, *, tolerance: float = 0.0, error: float = 0.0) -> bool:
    """Whether `answer` says what `gold` says, within a relative `tolerance` or an absolute `error`.

    Safe from any thread. An expression that cannot be worked out in a few seconds equals only itself.
    """
    for name, value in (("tolerance", tolerance), ("error", error)):
        if not 0 <= value < math.inf:
            raise InputError(f"{name} must be a number from 0 up, not {value}")
    if max(len(answer), len(gold)) > LONGEST:
        return answer.split() == gold.split() != []
    return _compare(answer, gold, Tolerance(tolerance, error))


@lru_cache(maxsize=65536)
def _compare(answer: str, gold: str, tolerance: Tolerance) -> bool:
    answer, gold = tidy(answer), tidy(gold)
    same = plainly_same(answer, gold, tolerance)
    return pool.compare(answer, gold, *tolerance) if same is None else same
