"""The record of one request."""

from typing import Any

import dspy

from rrs_program.engines.base import Completion
from rrs_program.engines.prices import cost_of
from rrs_program.transcript import Step


def step_of(lm: dspy.BaseLM, completion: Completion, phase: str, cue: str, **further: Any) -> Step:
    """A completion that has not finished was aborted. `further` are the step's other fields."""
    return Step(
        phase=phase,
        cue=cue,
        text=completion.text,
        prompt_tokens=completion.prompt_tokens,
        cached_tokens=completion.cached_tokens,
        completion_tokens=completion.completion_tokens,
        finish_reason=completion.finish_reason or "aborted",
        model=lm.model,
        cost=cost_of(
            lm,
            completion.prompt_tokens,
            completion.cached_tokens,
            completion.completion_tokens,
            completion.cache_writes,
        ),
        **further,
    )
