"""Put a strategy together from stages, and its plan from their descriptions."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from rrs_program.search import Candidate, Search, Strategy

Stage = Callable[[Search, Candidate], Awaitable[Candidate]]
"""Takes the standing candidate, and returns it or a better one."""
F = TypeVar("F", bound=Callable[..., Any])


def described(text: str) -> Callable[[F], F]:
    """For a function whose description depends on its parameters, and so cannot be its docstring."""

    def describe(function: F) -> F:
        function.__doc__ = text
        return function

    return describe


def plan_of(strategy: Callable[..., Any]) -> str:
    """The first paragraph of its docstring; failing that, its name."""
    function = getattr(strategy, "func", strategy)  # Of a `functools.partial`.
    paragraph, _, _ = (inspect.getdoc(function) or "").partition("\n\n")
    name = getattr(function, "__name__", type(function).__name__)
    return " ".join(paragraph.split()) or f"Follow the strategy {name}."


async def one_draft(search: Search) -> Candidate:
    """Draft."""
    return await search.draft()


def draft_then(drafting: Strategy, stage: Stage) -> Strategy:
    @described(f"{plan_of(drafting)} Then {plan_of(stage)}.")
    async def strategy(search: Search) -> Candidate:
        draft = await drafting(search)
        return await stage(search, draft)

    return strategy
