"""What the log-probabilities of a solution's last tokens say of its answer."""

import math
from itertools import accumulate
from statistics import fmean

from rrs_program.engines.base import Logprobs


def per_token(logprobs: Logprobs) -> float | None:
    """The geometric mean of the tokens' probabilities."""
    if not logprobs:
        return None
    return math.exp(fmean(score for _, score in logprobs))


def before(logprobs: Logprobs, closing: str) -> Logprobs:
    """The tokens before the last `closing`. Its own tell only how the model ends a line: `}`, `}.` or `}\\n`."""
    start = "".join(text for text, _ in logprobs).rfind(closing) if closing else -1
    if start < 0:
        return logprobs
    ends = accumulate(len(text) for text, _ in logprobs)
    return logprobs[: sum(end <= start for end in ends)]


def of_solution(logprobs: Logprobs, answer: str) -> float | None:
    """The probability of the answer's least likely token, times that of an average token on the way to it.

    The answer's tokens alone say little: a model that has reasoned its way to an answer copies it without doubt.
    """
    fluency = per_token(logprobs)
    if fluency is None:
        return None
    start = "".join(text for text, _ in logprobs).rfind(answer) if answer else -1
    ends = accumulate(len(text) for text, _ in logprobs)
    inside = (
        score
        for (text, score), end in zip(logprobs, ends, strict=True)
        if 0 <= start < end and end - len(text) < start + len(answer)
    )
    return fluency * math.exp(min(inside, default=0.0))
