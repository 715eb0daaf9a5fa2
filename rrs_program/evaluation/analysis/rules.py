"""How often each rule held, in the drafts and in the final answers."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

Held = tuple[bool | None, bool | None]
"""In the draft, and in the final answer."""


@dataclass
class RuleTally:
    results: int = 0
    """Those that had this rule."""
    draft: int = 0
    final: int = 0
    lost: int = 0
    """It held in the draft, and not in the end."""


def tally_rules(results: Iterable[Mapping[str, Held]]) -> dict[str, RuleTally]:
    tallies: defaultdict[str, RuleTally] = defaultdict(RuleTally)
    for checks in results:
        for name, (draft, final) in checks.items():
            tally = tallies[name]
            tally.results += 1
            tally.draft += bool(draft)
            tally.final += bool(final)
            tally.lost += bool(draft) and not final
    return dict(tallies)
