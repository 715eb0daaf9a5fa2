"""Turn `RRSModule`'s keywords into a strategy. Nothing else reads them."""

from dataclasses import dataclass, replace

from rrs_program.errors import InputError
from rrs_program.search import Strategy
from rrs_program.settings import Settings
from rrs_program.strategies.ablations import critique_only, direct_revision
from rrs_program.strategies.adaptive import adaptive
from rrs_program.strategies.cycle import cycle
from rrs_program.strategies.draft_only import draft_only
from rrs_program.strategies.evidence import PROGRAMS, evidence
from rrs_program.strategies.forks import forks
from rrs_program.strategies.program_first import PROGRAM_FIRST, program_first, program_only
from rrs_program.strategies.race import race
from rrs_program.strategies.repair import repair
from rrs_program.strategies.rounds import rounds
from rrs_program.strategies.stages import Stage, draft_then, one_draft
from rrs_program.strategies.unsure import if_unsure

_KEYWORDS = ("cycle", "forks", "focus", "rounds", "adaptive", "when", "evidence", "race")
"""Those that choose a strategy. `max_votes` and `min_confidence` only adjust one."""
DEFAULTS = {name: Settings.model_fields[name].default for name in _KEYWORDS}
_CYCLES = {"full": cycle, "critique-only": critique_only, "direct-revision": direct_revision}


def strategy_for(settings: Settings, has_verifier: bool, has_rules: bool = False) -> Strategy:
    if PROGRAM_FIRST in settings.evidence:
        otherwise = strategy_for(_after_program(settings), has_verifier, has_rules)
        return program_first(otherwise, has_verifier=has_verifier or has_rules)
    if has_rules and not changed_keywords(settings):
        return repair
    if changed_keywords(settings) <= {"cycle"}:
        return _CYCLES[settings.cycle]
    return draft_then(*stages_for(settings, has_verifier or has_rules))


def stages_for(settings: Settings, has_verifier: bool) -> tuple[Strategy, Stage]:
    """How to draft, and how to improve on the draft."""
    settings = _after_program(settings)
    if settings.evidence:
        stage = evidence(settings.evidence, settings.focus, settings.cycle, has_verifier=has_verifier)
    elif settings.adaptive:
        stage = adaptive(settings.max_votes, settings.forks, settings.focus)
    else:
        stage = forks(settings.forks, settings.focus, settings.cycle)
    if settings.rounds > 1:
        stage = rounds(settings.rounds, stage)
    if settings.when == "unsure":
        stage = if_unsure(stage, settings.min_confidence, has_verifier=has_verifier)
    if settings.race > 1:
        return race(settings.race), stage
    return one_draft, stage


def _after_program(settings: Settings) -> Settings:
    steps = tuple(step for step in settings.evidence if step != PROGRAM_FIRST)
    return settings.model_copy(update={"evidence": steps})


def changed_keywords(settings: Settings) -> set[str]:
    return {name for name, default in DEFAULTS.items() if getattr(settings, name) != default}


def require_alone(strategy: object, settings: Settings) -> None:
    if not callable(strategy):
        raise InputError(f"strategy must be an async function of a Search, not {strategy!r:.80}")
    others = sorted(changed_keywords(settings))
    if others:
        raise InputError(f"`{others[0]}` is shorthand for another strategy: give either it or `strategy`")


@dataclass(frozen=True)
class Outline:
    """What a strategy may do, for those who must know before it runs. By default, anything."""

    reflects: bool = True
    """Whether it may criticise or revise."""
    programs: bool = True
    repairs: bool = False
    """Whether it is known to tell a fresh attempt what failed."""
    fresh_paths: bool = True
    """Whether it may start again from the problem."""
    width: int = 1
    """The forks that it runs at once, as far as that is known."""
    votes: bool = False
    """Whether it is known to compare answers."""
    weighs_confidence: bool = True
    stops_if_sure: bool = False
    """Whether it is known to let a draft stand that is beyond doubt."""
    is_one_round_of_forks: bool = False


def outline_for(settings: Settings, strategy: Strategy | None, has_rules: bool = False) -> Outline:
    """Of a given strategy, or else of the keywords."""
    if strategy is draft_only:
        return Outline(reflects=False, programs=False, fresh_paths=False, weighs_confidence=False)
    if strategy is program_only:
        return Outline(reflects=False, weighs_confidence=False)
    if strategy is None and PROGRAM_FIRST in settings.evidence:
        otherwise = outline_for(_after_program(settings), None, has_rules)
        return replace(otherwise, programs=True, fresh_paths=True, is_one_round_of_forks=False)
    if strategy is repair or (strategy is None and has_rules and not changed_keywords(settings)):
        return Outline(reflects=False, programs=False, repairs=True, weighs_confidence=False)
    if strategy is not None:
        return Outline(repairs=has_rules)
    return Outline(
        reflects=not settings.evidence or "critique" in settings.evidence,
        programs=not PROGRAMS.isdisjoint(settings.evidence),
        repairs="retry" in settings.evidence,
        fresh_paths=settings.adaptive or bool(settings.evidence),
        width=settings.forks,
        votes=settings.forks > 1 or settings.rounds > 1 or settings.adaptive or len(settings.evidence) > 1,
        weighs_confidence=settings.when == "unsure" or bool(settings.evidence),
        stops_if_sure=settings.when == "unsure",
        is_one_round_of_forks=changed_keywords(settings).isdisjoint({"rounds", "adaptive", "when", "evidence", "race"}),
    )
