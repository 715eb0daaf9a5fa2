"""SGLang divides its logits by the temperature before it reports a log-probability, unless it is told not to.

Below 1 that makes every answer look surer than it is. No reply says whether it was done.
"""

from typing import Any

AS_THEY_ARE = "SGLANG_RETURN_ORIGINAL_LOGPROB"


def would_scale(temperature: float | None) -> bool:
    """SGLang takes 0 to mean the likeliest token, at a temperature of 1."""
    return temperature not in (None, 0, 1)


def may_be_scaled(reply: dict[str, Any] | None, temperature: float | None) -> bool:
    """For a reply from one of OpenAI's routes, where only SGLang says `matched_stop`."""
    choice = ((reply or {}).get("choices") or [{}])[0]
    is_sglangs = "matched_stop" in choice or "matched_stop" in (choice.get("provider_specific_fields") or {})
    return is_sglangs and would_scale(temperature)
