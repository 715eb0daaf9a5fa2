"""Keep a completion from what a rule bars: leave out tokens, and halt where the text has broken it all the same."""

import re
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache

from rrs_program.engines.templates.template import Template

HALTS: ContextVar[Callable[[str], bool] | None] = ContextVar("rrs_halts", default=None)
HALTED = "halted"


@dataclass(frozen=True)
class Steering:
    barred: tuple[int, ...] = ()
    halts: Callable[[str], bool] | None = None
    """Is asked every few tokens, with all the text so far."""
    reason: str = ""
    """Tells `halts` from any other such function, so that no cache hands a halted reply to another request."""

    def __bool__(self) -> bool:
        return bool(self.barred or self.halts)


@lru_cache(maxsize=64)
def tokens_that_hold(template: Template, barred: re.Pattern[str]) -> frozenset[int]:
    """Those that match by themselves. A token that may be the middle of a longer word is left free."""
    return frozenset(token for token, text in enumerate(template.vocabulary) if _surely_holds(text, barred))


def _surely_holds(text: str, barred: re.Pattern[str]) -> bool:
    if text[:1].islower():
        text = f"x{text}"
    return barred.search(text) is not None


@lru_cache(maxsize=256)
def tokens_that_begin(template: Template, word: str) -> frozenset[int]:
    """Those that could be the first of this word, in any letter case."""
    word = word.lower()
    starts = {word[:size] for size in range(1, len(word) + 1)}
    return frozenset(token for token, text in enumerate(template.vocabulary) if text.strip().lower() in starts)
