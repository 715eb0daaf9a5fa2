"""What a request costs in US dollars: by the user's prices, or else by litellm's table."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from numbers import Real
from typing import Any, NamedTuple, TypeVar

import dspy
from dspy import lm15
from dspy.clients.backend_selection import resolve
from dspy.clients.costs import estimate_cost

from rrs_program.engines.bridge import SyncBridge
from rrs_program.errors import InputError

LM = TypeVar("LM", bound=dspy.BaseLM)

# Providers whose models the table files under more names than one.
_FILED_UNDER = {
    "bedrock": ("bedrock", "bedrock_converse"),
    "cohere": ("cohere", "cohere_chat"),
    "vertex_ai": ("vertex_ai", "vertex_ai-language-models"),
}
_FOR_MINUTES, _FOR_AN_HOUR = 0.25, 1.0
"""What Anthropic adds to the price of a token that it writes to its cache."""


class Prices(NamedTuple):
    """US dollars for a million tokens."""

    input: float
    output: float
    cached: float


def checked(prices: Any) -> Prices | None:
    """`(input, output)` or `(input, output, cached)`. Without their own price, cached tokens cost as other input."""
    if prices is None:
        return None
    if isinstance(prices, str | bytes) or not isinstance(prices, Sequence) or len(prices) not in (2, 3):
        raise InputError(
            f"prices must be (input, output) or (input, output, cached), in dollars per million tokens, not {prices!r}"
        )
    for name, price in zip(Prices._fields, prices, strict=False):
        if isinstance(price, bool) or not isinstance(price, Real) or not 0 <= float(price) < math.inf:
            raise InputError(f"the {name} price must be a number of dollars, 0 or more, not {price!r}")
    return Prices(*map(float, (*prices, prices[0])[:3]))


def priced(lm: LM, prices: Sequence[float] | None) -> LM:
    """A copy of any LM with these prices, as `connect` takes them. None goes back to litellm's table.

    critic = priced(dspy.LM("openai/my-model"), (0.15, 0.60))
    """
    if not isinstance(lm, dspy.BaseLM):
        raise InputError(f"lm must be a dspy.LM, not a {type(lm).__name__}")
    copy: LM = lm.copy()
    # An attribute, because an LM's options are sent to its server, and are part of keys and of a run's identity.
    copy.prices = checked(prices)
    return copy


def cost_of(
    lm: dspy.BaseLM, prompt_tokens: int, cached_tokens: int | None, completion_tokens: int, cache_writes: int = 0
) -> float | None:
    """The dollars for one request, or None if the price is unknown.

    `prompt_tokens` includes those that were read from the cache, and those that were written to it.
    """
    cached = min(cached_tokens or 0, prompt_tokens)
    written = min(cache_writes, prompt_tokens - cached)
    if prices := checked(getattr(lm, "prices", None)):  # `lm.copy(prices=...)` sets them unchecked.
        fresh = prompt_tokens - cached + _surcharge(lm, written)
        return (fresh * prices.input + cached * prices.cached + completion_tokens * prices.output) / 1e6
    name = _hosted_name(lm)
    if not name or not _is_listed(name):
        return None
    if not _caches_for_an_hour(lm):
        return _listed_cost(name, prompt_tokens, cached, completion_tokens, written)
    return _listed_cost(name, prompt_tokens + round(_surcharge(lm, written)), cached, completion_tokens)


def _surcharge(lm: dspy.BaseLM, written: int) -> float:
    """For writing so many tokens to the cache, as further tokens of input."""
    if not written:
        return 0.0
    if _caches_for_an_hour(lm):
        return written * _FOR_AN_HOUR
    name = _hosted_name(lm)
    if name and (fresh := _listed_cost(name, 1, 0, 0)):
        return written * ((_listed_cost(name, 1, 0, 0, 1) or fresh) / fresh - 1)
    return written * _FOR_MINUTES if re.search(r"(?i)claude|anthropic/", lm.model) else 0.0


def _caches_for_an_hour(lm: dspy.BaseLM) -> bool:
    return "claude" in lm.model.lower() and getattr(lm.kwargs.get("prompt_cache"), "retention", None) == "long"


def _hosted_name(lm: dspy.BaseLM) -> str:
    """As `provider/name`. Empty for a model on SGLang or in this process, so that those never load the table."""
    if isinstance(lm.engine, SyncBridge):
        return str(lm.model.removeprefix("litellm/")) if lm.model.startswith("litellm/") else ""
    if "/" not in lm.model and isinstance(lm.engine, str):
        with suppress(lm15.LM15Error):
            route = resolve(lm)
            return f"{route.provider}/{route.model}"
    return str(lm.model) if "/" in lm.model else ""


@cache
def _is_listed(name: str) -> bool:
    """The table also has zeros, for models that it knows but cannot price."""
    return bool(_listed_cost(name, 1, 0, 1))


def _listed_cost(name: str, prompt: int, cached: int, completion: int, written: int = 0) -> float | None:
    # DSPy ships litellm's table, and reads it in a tenth of a second. Importing litellm takes seconds.
    provider, _, model = name.partition("/")
    usage = lm15.Usage(prompt, completion, cache_read_tokens=cached, cache_write_tokens=written)
    reply = lm15.Response(id=None, model=model, message=lm15.Message.assistant(""), finish_reason="stop", usage=usage)
    cost, _ = estimate_cost(reply, provider=provider, requested_model=model, namespaces=_FILED_UNDER.get(provider))
    return None if cost is None else float(cost)
