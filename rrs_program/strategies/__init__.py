"""RRS's own strategies. Each uses only what a user's may use, and its docstring is its plan.

`cycle`, the ablations, `draft_only` and `repair` are whole strategies. Most others are stages, which
`stages.draft_then` puts together: a way to draft, and then a way to improve on that draft. `shorthand` does so for
`RRSModule`'s keywords.
"""

from rrs_program.strategies.ablations import critique_only, direct_revision
from rrs_program.strategies.cycle import cycle
from rrs_program.strategies.draft_only import draft_only
from rrs_program.strategies.repair import repair
